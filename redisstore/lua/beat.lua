-- KEYS: mark
return {'ok', redis.call('HINCRBY', KEYS[1], 'beats', 1)}
