-- KEYS: mark, then leases or a record
local values = {}
for i = 2, #KEYS do
  values[i - 1] = redis.call('GET', KEYS[i])
end
return answer('ok', values)
