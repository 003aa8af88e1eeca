-- KEYS: mark, record
-- ARGV: old and new, each empty for none or else behind one byte; lifetime; durable
local held = redis.call('GET', KEYS[2])
if (held and '=' .. held or '') ~= ARGV[1] then
  return answer('conflict')
end
if ARGV[2] == '' then
  redis.call('DEL', KEYS[2])
elseif ARGV[3] == '0' then
  redis.call('SET', KEYS[2], string.sub(ARGV[2], 2))
else
  redis.call('SET', KEYS[2], string.sub(ARGV[2], 2), 'PX', ARGV[3])
end
if ARGV[4] == '1' then
  count_write()
end
return answer('ok')
