-- KEYS: roll. ARGV: now, member, expiry, cap
local roll, now, cap = KEYS[1], tonumber(ARGV[1]), tonumber(ARGV[4])
prune(roll, now)
if cap > 0 and redis.call('ZCARD', roll) >= cap and not redis.call('ZSCORE', roll, ARGV[2]) then
  local first = expiry_at(roll, 0)
  return {'roll', first == NEVER and 0 or first - now}
end
redis.call('ZADD', roll, ARGV[3], ARGV[2])
leave_with_last(roll, now)
return {'ok'}
