-- ARGV: serial, ID. Returns nil, or pending, running or lapsed, and the record.
local id = ARGV[2]
local record = redis.call('HGET', tasks, id)
if not record then return nil end
local deadline = redis.call('ZSCORE', leases, id)
if not deadline then return { 'pending', record } end
return { tonumber(deadline) > server_ms() and 'running' or 'lapsed', record }
