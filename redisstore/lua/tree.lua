-- KEYS: mark, lease, a key that never exists. ARGV: the shard's prefix, key
if not is_live(KEYS[2]) then
  return answer('gone')
end
return answer('ok', walk(ARGV[1], ARGV[2]))
