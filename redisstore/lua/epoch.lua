-- ARGV[3...]: what to do to the epoch ARGV[1] if it is still the fleet's, and a
-- number that its successor must exceed. Replicas that saw one loss thus end one epoch.
if fleet.epoch == tonumber(ARGV[1]) then
  if ARGV[3] == 'end' then
    local successor = math.max(micros, ARGV[4] + 1)
    redis.call('HSET', KEYS[1], 'epoch', string.format('%.0f', successor), 'settled', 0, 'head', 0)
    redis.call('DEL', KEYS[2])
  elseif ARGV[3] == 'settle' and fleet.settled == 0 then
    redis.call('HSET', KEYS[1], 'settled', 1, 'since', now)
  elseif ARGV[3] == 'recount' then
    redis.call('HSET', KEYS[1], 'since', now)
  end
end
return {'ok', fleet.epoch, fleet.settled, fleet.head, next(replicas) and 1 or 0}
