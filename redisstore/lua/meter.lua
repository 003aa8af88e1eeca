-- A meter is a string of pairs of doubles. The first pair is the uses spent and the
-- requests in the rate's window. Each other pair is one second of that window: the
-- time of its last request, and its count. They all count until that last one is a
-- minute old, so a rate is never passed.
local PAIR, WINDOW = 16, 60000

local function pack(a, b)
  return struct.pack('>dd', a, b)
end

local function pair(meter, offset)
  local a, b = struct.unpack('>dd', meter, offset + 1)
  return a, b
end

local function same_second(a, b)
  return math.floor(a / 1000) == math.floor(b / 1000)
end
