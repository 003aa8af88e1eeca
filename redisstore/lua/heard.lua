-- ARGV[3...]: the replica, an entry
if not current then
  return {'stale'}
end
distrust_a_stepped_clock()
return {unheard(tonumber(ARGV[4]), ARGV[3]) and 'unheard' or 'ok'}
