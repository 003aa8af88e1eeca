-- KEYS: slots. ARGV: the request's ID, a slot's lifetime
for _, slots in ipairs(KEYS) do
  redis.call('ZREMRANGEBYSCORE', slots, '-inf', now)
  hold(slots, ARGV[1], ARGV[2])
end
return {'ok'}
