-- KEYS: roll. ARGV: now, members
redis.call('ZREM', KEYS[1], unpack(ARGV, 2))
leave_with_last(KEYS[1], tonumber(ARGV[1]))
return {'ok'}
