-- ARGV: serial, ID. Returns pending, running or absent.
local id = ARGV[2]
local answer = recall()
if answer then return answer end

if redis.call('HDEL', tasks, id) == 0 then return 'absent' end
if redis.call('ZREM', due, id) == 1 then return remember('pending') end
unclaim({ id })
return remember('running')
