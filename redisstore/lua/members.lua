-- KEYS: roll. ARGV: now, limit, and the expiry and member to start after
local roll = KEYS[1]

-- Lua's own comparison follows the locale, and a sorted set's does not.
local function after(a, b)
  for i = 1, math.min(#a, #b) do
    if a:byte(i) ~= b:byte(i) then
      return a:byte(i) > b:byte(i)
    end
  end
  return #a > #b
end

-- The cursor's member may be gone, so search among those that share its expiry.
prune(roll, ARGV[1])
local low = redis.call('ZCOUNT', roll, '-inf', '(' .. ARGV[3])
local high = redis.call('ZCOUNT', roll, '-inf', ARGV[3])
while low < high do
  local middle = math.floor((low + high) / 2)
  if after(redis.call('ZRANGE', roll, middle, middle)[1], ARGV[4]) then
    high = middle
  else
    low = middle + 1
  end
end
local page = redis.call('ZRANGE', roll, low, low + ARGV[2], 'WITHSCORES')
for i = 2, #page, 2 do
  page[i] = tonumber(page[i])
end
return {'ok', page}
