-- ARGV[3...]: the replica, a notice, the stream's length
if not current then
  return {'stale'}
end
distrust_a_stepped_clock()
local entry = redis.call('HINCRBY', KEYS[1], 'head', 1)
redis.call('XADD', KEYS[2], 'MAXLEN', '~', ARGV[5], string.format('0-%.0f', entry), 'notice', ARGV[4])
return {unheard(entry, ARGV[3]) and 'unheard' or 'ok', entry}
