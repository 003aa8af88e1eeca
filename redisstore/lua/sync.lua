-- ARGV[3...]: the replica; the last entry that it heard, or -1 to join; and the time
-- by its own reckoning, with the setback that it knows of
if not current then
  return {'stale'}
end
local heard = ARGV[4] == '-1' and fleet.head or tonumber(ARGV[4])
if heard > fleet.head then
  return {'backwards'}
end
-- A tenth of a window is more than clocks drift between two calls, so drift never adds up.
local lost = math.max(ARGV[5] - fleet.setback, fleet.last) - now
if lost > window / 10 then
  fleet.setback = redis.call('HINCRBY', KEYS[1], 'setback', string.format('%.0f', lost))
end
distrust_a_stepped_clock()
for id, replica in pairs(replicas) do
  if math.abs(replica.lapses - now - window) > 2 * window then
    redis.call('HDEL', KEYS[1], id)
  end
end
redis.call('HSET', KEYS[1], 'last', now, ARGV[3], string.format('%.0f %.0f', now + 2 * window, heard))
local notices = {}
if heard < fleet.head then
  for i, entry in ipairs(redis.call('XRANGE', KEYS[2], string.format('(0-%.0f', heard), '+')) do
    notices[i] = entry[2][2]
  end
end
return {'ok', notices, fleet.head, fleet.since, micros, fleet.setback}
