-- KEYS: slots. ARGV: the request's ID
for _, slots in ipairs(KEYS) do
  redis.call('ZREM', slots, ARGV[1])
end
return {'ok'}
