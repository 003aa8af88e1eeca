-- For steps whose KEYS[1] is their shard's mark. The answer carries the mark, so
-- that the caller can tell whether the step saw the past.
local mark = redis.call('HMGET', KEYS[1], 'epoch', 'writes')
local epoch, before = tonumber(mark[1]) or 0, tonumber(mark[2]) or 0
local after = before

-- Counts a write that must not be lost. It also gives WAIT something to wait for.
local function count_write()
  after = redis.call('HINCRBY', KEYS[1], 'writes', 1)
end

local function answer(status, value)
  return {status, value or false, epoch, before, after}
end
