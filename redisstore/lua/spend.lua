-- KEYS: for each lease, its meter and its slots
-- ARGV: the request's ID, a slot's lifetime, and for each lease its uses, rate and concurrency
local shares, used_up, wait, crowded = {}, false, 0, false
for i = 1, #KEYS / 2 do
  local meter = redis.call('GET', KEYS[2 * i - 1])
  if not meter then
    return {'gone'}
  end
  local uses, rate, concurrency = tonumber(ARGV[3 * i]), tonumber(ARGV[3 * i + 1]), tonumber(ARGV[3 * i + 2])
  local used, recent = pair(meter, 0)
  used_up = used_up or (uses > 0 and used >= uses)

  local first, excess = PAIR, recent - rate
  for offset = PAIR, #meter - PAIR, PAIR do
    local last, count = pair(meter, offset)
    if last + WINDOW <= now then
      first, recent = offset + PAIR, recent - count
    elseif rate > 0 and excess >= 0 then
      wait = math.max(wait, last + WINDOW - now)
    else
      break
    end
    excess = excess - count
  end

  if concurrency > 0 and redis.call('ZCARD', KEYS[2 * i]) >= concurrency then
    redis.call('ZREMRANGEBYSCORE', KEYS[2 * i], '-inf', now)
    crowded = crowded or redis.call('ZCARD', KEYS[2 * i]) >= concurrency
  end
  shares[i] = {used, recent, string.sub(meter, first + 1), rate, concurrency}
end

if used_up then
  return {'used up'}
elseif wait > 0 then
  return {'rate', wait}
elseif crowded then
  return {'concurrency', 1000}
end

for i, share in ipairs(shares) do
  local used, recent, seconds, rate, concurrency = unpack(share)
  if rate > 0 then
    local last, count = 0, 0
    if #seconds > 0 then
      last, count = pair(seconds, #seconds - PAIR)
    end
    if last >= now or same_second(last, now) then
      seconds = string.sub(seconds, 1, -PAIR - 1) .. pack(math.max(last, now), count + 1)
    else
      seconds = seconds .. pack(now, 1)
    end
    recent = recent + 1
  end
  redis.call('SET', KEYS[2 * i - 1], pack(used + 1, recent) .. seconds, 'KEEPTTL')
  if concurrency > 0 then
    hold(KEYS[2 * i], ARGV[1], ARGV[2])
  end
end
return {'ok', now}
