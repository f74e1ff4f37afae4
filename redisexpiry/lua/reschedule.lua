-- ARGV: serial, ID, and the new time as a score and as a record has it.
-- Returns pending, or running or absent if it has changed nothing.
local id, score, at = ARGV[2], ARGV[3], ARGV[4]
redis.call('ZREM', due, nobody) -- removing first lets a full server drain
local remember = prepare_remember()
local answer = recall()
if answer then return answer end

local record = redis.call('HGET', tasks, id)
if not record then return 'absent' end
local deadline = not redis.call('ZSCORE', due, id) and redis.call('ZSCORE', leases, id)
if deadline and tonumber(deadline) > server_ms() then return 'running' end

-- A task whose lease has run out is taken back, as a worker would.
local enqueue, unclaim = prepare_enqueue(), deadline and prepare_unclaim()
local errors = {}
if is_readable(record) then
	local attempt = attempt_of(record) + (deadline and 1 or 0)
	redis.call('HSET', tasks, id, with_turn(record, struct.pack('>I4', attempt) .. at .. (attempt == 1 and at or '')))
	keep_error(errors, id, last_error(id, record))
end
enqueue({ score, id })
if unclaim then unclaim({ id }, errors) end
return remember('pending')
