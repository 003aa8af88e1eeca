-- KEYS: mark, lease, a key that never exists. ARGV: the shard's prefix, key, now, grace
local prefix, now, grace = ARGV[1], tonumber(ARGV[3]), ARGV[4]
local tree = walk(prefix, ARGV[2])
if #tree == 0 then
  return answer('gone')
end
local repeated, ended, parents = not is_live(KEYS[2]), {}, {}
for i = 1, #tree, 2 do
  local key = tree[i]
  local live, parent, sealed = parse(tree[i + 1])
  if live then
    tree[i + 1] = 'R' .. parent .. ':' .. sealed
    redis.call('SET', prefix .. 'lease:' .. key, tree[i + 1], 'PX', grace)
    redis.call('DEL', prefix .. 'meter:' .. key)
    if i > 1 and not parents[parent] then
      parents[parent] = redis.call('PEXPIRE', prefix .. 'children:' .. parent, grace)
    elseif i == 1 and parent ~= '' then
      redis.call('ZADD', prefix .. 'children:' .. parent, 'XX', now + grace, key)
      leave_with_last(prefix .. 'children:' .. parent, now)
    end
  end
  if live or repeated then
    ended[#ended + 1] = key
    ended[#ended + 1] = tree[i + 1]
  end
end
count_write()
return answer('ok', ended)
