-- ARGV: serial, lease in ms, whether the answer matters, then action, ID, token
-- and two details for each outcome: a death's reason, or else a score and the next
-- turn with any error after it. An outcome whose token no longer holds its task is
-- stale, and does nothing. Returns the positions, from 0, of those.
local lease, has_receipt = ARGV[2], ARGV[3] == '1' and can_have_receipt()
local ids = {}
for i = 4, #ARGV, 5 do ids[#ids + 1] = ARGV[i + 1] end

local stale, ended, gone, deadlines, entries, retries, deaths, errors = {}, {}, {}, {}, {}, {}, {}, {}
local deadline
for n, entry in ipairs(redis.call('HMGET', claims, unpack(ids))) do
	local i = 5 * n - 1
	local action, id = ARGV[i], ids[n]
	local holder, old_error = split_entry(entry)
	if holder ~= ARGV[i + 2] then
		stale[#stale + 1] = n - 1
	elseif action == 'extend' then
		deadline = deadline or string.format('%d', server_ms() + lease)
		deadlines[#deadlines + 1] = deadline
		deadlines[#deadlines + 1] = id
	elseif action == 'done' or action == 'dead' then
		ended[#ended + 1], gone[#gone + 1] = id, id
		if action == 'dead' then deaths[#deaths + 1] = i end
	else
		ended[#ended + 1] = id
		entries[#entries + 1] = ARGV[i + 3]
		entries[#entries + 1] = id
		if action == 'retry' then retries[#retries + 1] = i end
		local attempt, new_error = struct.unpack('>I4', ARGV[i + 4]), ARGV[i + 4]:sub(21)
		if attempt > 1 then keep_error(errors, id, new_error ~= '' and new_error or old_error) end
	end
end

-- To a replay, what the first call settled looks stale too.
local answer = #stale > 0 and has_receipt and recall() or stale
if #stale == #ids then return answer end

local unclaim = prepare_unclaim() -- removing first lets a full server drain
local enqueue = #entries > 0 and prepare_enqueue()
if has_receipt then remember(answer) end

-- These three may yet be refused, and leave every task claimed. Only the last
-- would do harm if it were repeated.
if deadline then redis.call('ZADD', leases, unpack(deadlines)) end
for _, i in ipairs(retries) do
	local id, turn = ARGV[i + 1], ARGV[i + 4]:sub(1, 20)
	local record = redis.call('HGET', tasks, id)
	if record then redis.call('HSET', tasks, id, with_turn(record, turn)) end
end
for _, i in ipairs(deaths) do
	local id, reason = ARGV[i + 1], ARGV[i + 3]
	redis.call('XADD', dead, '*', 'id', id, 'reason', reason, 'record', redis.call('HGET', tasks, id) or '')
end

if #gone > 0 then redis.call('HDEL', tasks, unpack(gone)) end
if enqueue then enqueue(entries) end
if #ended > 0 then unclaim(ended, errors) end
return answer
