-- ARGV: serial, whether the queue is to be paused.
redis.call('HDEL', claims, nobody) -- removing first lets a full server be paused
if ARGV[2] == '1' then return redis.call('HSET', claims, paused, 1) end

local was_paused = redis.call('HDEL', claims, paused)
arm(0) -- in a replay too, which gives its WAIT something to wait for
return was_paused
