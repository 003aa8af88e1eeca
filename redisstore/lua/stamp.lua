-- KEYS: mark. ARGV: epoch, whether it is beginning, and the server's run, replication ID and log
local held, epoch = tonumber(redis.call('HGET', KEYS[1], 'epoch')) or 0, tonumber(ARGV[1])
if held == epoch or (held < epoch and ARGV[2] == '1') then
  redis.call('HSET', KEYS[1], 'epoch', ARGV[1], 'run', ARGV[3], 'replid', ARGV[4], 'logged', ARGV[5])
end
return {'ok'}
