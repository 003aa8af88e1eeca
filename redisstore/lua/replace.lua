-- KEYS: mark, lease, meter, and for a child its parent's children
-- ARGV: key, old sealed, new sealed, now, lifetime
local now, lifetime = tonumber(ARGV[4]), tonumber(ARGV[5])
local live, parent, sealed = parse(redis.call('GET', KEYS[2]) or '')
if not live then
  return answer('gone')
elseif sealed ~= ARGV[2] then
  return answer('conflict')
end
redis.call('SET', KEYS[2], 'L' .. parent .. ':' .. ARGV[3], 'PX', ARGV[5])
redis.call('PEXPIRE', KEYS[3], ARGV[5])
if KEYS[4] then
  redis.call('ZADD', KEYS[4], now + lifetime, ARGV[1])
  leave_with_last(KEYS[4], now)
end
return answer('ok')
