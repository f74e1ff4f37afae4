-- ARGV: serial, ID. Returns nil, or the task's state, record and last error. The
-- state is pending, running or lapsed.
local id = ARGV[2]
local record = redis.call('HGET', tasks, id)
if not record then return nil end
local state, deadline = 'pending', redis.call('ZSCORE', leases, id)
if deadline then state = tonumber(deadline) > server_ms() and 'running' or 'lapsed' end
return { state, record, last_error(id, record) }
