-- KEYS: mark, meter
local meter = redis.call('GET', KEYS[2])
if not meter then
  return answer('gone')
end
return answer('ok', (pair(meter, 0)))
