-- ARGV: serial, the caller's time as a score. A task whose lease has run out is
-- pending and overdue, though no worker has yet taken it back.
-- Returns pending, overdue, running, dead, and the lowest score that is overdue.
local overdue = redis.call('ZCOUNT', due, '-inf', ARGV[2])
local oldest = tonumber(overdue > 0 and score_at(due, 0) or ARGV[2])
local ids = lapsed(server_ms())
for _, id in ipairs(ids) do
	local record = redis.call('HGET', tasks, id)
	if is_readable(record) then oldest = math.min(oldest, score_of(record)) end
end
return { redis.call('ZCARD', due) + #ids, overdue + #ids, redis.call('ZCARD', leases) - #ids, redis.call('XLEN', dead), oldest }
