-- KEYS: roll. ARGV: now, member, expiry. A member that was struck stays out.
redis.call('ZADD', KEYS[1], 'XX', ARGV[3], ARGV[2])
leave_with_last(KEYS[1], tonumber(ARGV[1]))
return {'ok'}
