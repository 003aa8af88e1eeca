-- KEYS[1] is the fleet's hash and KEYS[2] its stream, whose IDs are 0-1, 0-2 and so on.
-- ARGV[1] is the caller's epoch, and ARGV[2] the window of freshness.
--   epoch, settled  the epoch, and whether every mark bears it yet
--   head            the number of the last entry
--   since           from when the registry is known to be complete
--   last            when a replica last called
--   setback         how far the clock has been set back in all
--   replica:ID      until when it is registered, and the last entry that it heard
local window = tonumber(ARGV[2])
local fleet, replicas = {epoch = 0, settled = 0, head = 0, since = 0, last = 0, setback = 0}, {}
local fields = redis.call('HGETALL', KEYS[1])
for i = 1, #fields, 2 do
  local lapses, heard = string.match(fields[i + 1], '^(%d+) (%d+)$')
  if lapses then
    replicas[fields[i]] = {lapses = tonumber(lapses), heard = tonumber(heard)}
  else
    fleet[fields[i]] = tonumber(fields[i + 1])
  end
end
local current = fleet.epoch == tonumber(ARGV[1]) and fleet.settled == 1

-- A registration lasts two windows, so a small step of the clock ends none early.
-- After a large one, registrations say nothing until a window has passed.
local function distrust_a_stepped_clock()
  if next(replicas) and math.abs(now - fleet.last) > window then
    fleet.since = now
    redis.call('HSET', KEYS[1], 'since', now, 'last', now)
  end
end

-- Returns whether any replica but one may be fresh without having heard an entry.
local function unheard(entry, self)
  for id, replica in pairs(replicas) do
    if id ~= self and replica.heard < entry and replica.lapses > now then
      return true
    end
  end
  return now < fleet.since + window
end
