-- KEYS: lease, meter, and for a child its parent and its parent's children
-- ARGV: key, value, now, lifetime, an empty meter or nothing
local now, lifetime = tonumber(ARGV[3]), tonumber(ARGV[4])
if KEYS[3] and not is_live(KEYS[3]) then
  return {'gone'}
end
if not redis.call('SET', KEYS[1], ARGV[2], 'NX', 'PX', ARGV[4]) then
  return {'conflict'}
end
if ARGV[5] ~= '' then
  redis.call('SET', KEYS[2], ARGV[5], 'PX', ARGV[4])
end
if KEYS[3] then
  prune(KEYS[4], now)
  redis.call('ZADD', KEYS[4], now + lifetime, ARGV[1])
  leave_with_last(KEYS[4], now)
end
return {'ok'}
