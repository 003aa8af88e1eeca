-- A roll is a sorted set whose scores are expiries, in milliseconds.
local NEVER = 9e15

local function prune(roll, now)
  redis.call('ZREMRANGEBYSCORE', roll, '-inf', now)
end

local function expiry_at(roll, rank)
  return tonumber(redis.call('ZRANGE', roll, rank, rank, 'WITHSCORES')[2])
end

local function leave_with_last(roll, now)
  local last = expiry_at(roll, -1)
  if last == NEVER then
    redis.call('PERSIST', roll)
  elseif last then
    redis.call('PEXPIRE', roll, last - now)
  end
end
