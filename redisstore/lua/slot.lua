-- A lease's slots are a sorted set of requests, scored by when they lapse.
local function hold(slots, request, lifetime)
  redis.call('ZADD', slots, now + lifetime, request)
  redis.call('PEXPIRE', slots, lifetime)
end
