-- KEYS: the fleet's hash. ARGV: the replica
redis.call('HDEL', KEYS[1], ARGV[1])
return {'ok'}
