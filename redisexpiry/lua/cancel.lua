-- ARGV: serial, ID. Returns pending, running or absent.
local id = ARGV[2]
redis.call('ZREM', due, nobody) -- removing first lets a full server drain
local unclaim, remember = prepare_unclaim(), prepare_remember()
local answer = recall()
if answer then return answer end

if redis.call('HDEL', tasks, id) == 0 then return 'absent' end
unclaim({ id })
return remember(redis.call('ZREM', due, id) == 1 and 'pending' or 'running')
