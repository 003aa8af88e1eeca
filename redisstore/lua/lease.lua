-- A lease is a string: L (live) or R (revoked), its parent's key if any, a colon
-- and the sealed record. Its children are a roll.
local function parse(value)
  local state, parent, rest = string.match(value, '^(.)(%x*):()')
  if not state then
    return false, '', value -- damaged: revoked for good, and still revocable
  end
  return state == 'L', parent, string.sub(value, rest)
end

local function is_live(key)
  return redis.call('GETRANGE', key, 0, 0) == 'L'
end

-- Returns the keys and values of a lease and its descendants, in one flat list.
-- Descendants cannot be declared, but share the slot. Callers declare a key that
-- never exists, so Redis answers TRYAGAIN while that slot is split between nodes.
local function walk(prefix, root)
  local tree, queue, i = {}, {root}, 1
  while queue[i] do
    local key = queue[i]
    local value = redis.call('GET', prefix .. 'lease:' .. key)
    if value then
      tree[#tree + 1] = key
      tree[#tree + 1] = value
      for _, child in ipairs(redis.call('ZRANGE', prefix .. 'children:' .. key, 0, -1)) do
        queue[#queue + 1] = child
      end
    end
    i = i + 1
  end
  return tree
end
