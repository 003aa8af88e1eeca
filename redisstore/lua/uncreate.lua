-- KEYS: as for create. ARGV: key
redis.call('DEL', KEYS[1], KEYS[2])
if KEYS[3] then
  redis.call('ZREM', KEYS[4], ARGV[1])
end
return {'ok'}
