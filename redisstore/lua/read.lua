-- KEYS: mark, a lease or a record
return answer('ok', redis.call('GET', KEYS[2]))
