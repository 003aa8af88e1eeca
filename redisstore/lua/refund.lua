-- KEYS: as for spend. ARGV: the request's ID, when it was spent
for i = 1, #KEYS, 2 do
  redis.call('ZREM', KEYS[i + 1], ARGV[1])
  local meter = redis.call('GET', KEYS[i])
  if meter then
    local used, recent = pair(meter, 0)
    for offset = #meter - PAIR, PAIR, -PAIR do
      local last, count = pair(meter, offset)
      if same_second(last, tonumber(ARGV[2])) and count > 0 then
        meter = string.sub(meter, 1, offset) .. pack(last, count - 1) .. string.sub(meter, offset + PAIR + 1)
        recent = recent - 1
        break
      end
    end
    redis.call('SET', KEYS[i], pack(math.max(used - 1, 0), recent) .. string.sub(meter, PAIR + 1), 'KEEPTTL')
  end
end
return {'ok'}
