-- ARGV: serial, token, the worker's time as a score, limit, lease in ms, and for
-- how many ms the worker asks for PUBLISH.
-- Returns the next score, the ms until a lease ends, how many tasks were taken
-- back, and then the ID and record of each claim. An absent value is ''.
local token, horizon, limit, lease, deaf_for = ARGV[2], ARGV[3], ARGV[4], ARGV[5], ARGV[6]
local now, has_receipt = server_ms(), can_have_receipt()

-- The range is empty. Removing first lets a full server drain, and tells even an
-- idle worker that its server has become a replica.
redis.call('ZREMRANGEBYRANK', due, 1, 0)

-- Tasks whose leases have run out are pending again, at the cost of an attempt.
local function reclaim()
	local ids, entries = lapsed(now, 'LIMIT', 0, 1000), {}
	if #ids == 0 then return 0 end
	local enqueue, unclaim = prepare_enqueue(), prepare_unclaim()
	for i, id in ipairs(ids) do
		local record = redis.call('HGET', tasks, id)
		if is_readable(record) then
			local attempt = struct.unpack('>I4', record, 2)
			redis.call('HSET', tasks, id, '\1' .. struct.pack('>I4', attempt + 1) .. record:sub(6))
		end
		entries[2 * i - 1], entries[2 * i] = score_of(record), id
	end
	enqueue(entries)
	unclaim(ids)
	return #ids
end

-- A replay returns what the first call took, as far as it is still held.
local function still_held()
	local held = {}
	for _, id in ipairs(has_receipt and recall() or {}) do
		if redis.call('HGET', claims, id) == token and #held < tonumber(limit) then held[#held + 1] = id end
	end
	return held
end

local ids, reclaimed, taken = still_held(), 0, 0
if #ids == 0 then
	reclaimed = reclaim()
	ids = redis.call('ZRANGEBYSCORE', due, '-inf', horizon, 'LIMIT', 0, limit)
	taken = #ids
end
local next_due, next_lease = score_at(due, taken), tonumber(score_at(leases, 0) or math.huge)
local answer = { next_due or '', '', tostring(reclaimed) }

if #ids > 0 then
	local records = redis.call('HMGET', tasks, unpack(ids))
	local deadline, deadlines, tokens = string.format('%d', now + lease), {}, {}
	for i, id in ipairs(ids) do
		deadlines[2 * i - 1], deadlines[2 * i] = deadline, id
		tokens[2 * i - 1], tokens[2 * i] = id, token
		answer[2 * i + 2], answer[2 * i + 3] = id, records[i] or ''
	end
	redis.call('ZADD', leases, 'XX', 0, nobody)
	if taken > 0 and has_receipt then remember(ids) end -- it counts only with the claims
	redis.call('HSET', claims, unpack(tokens))
	redis.call('ZADD', leases, unpack(deadlines))
	if taken > 0 then redis.call('ZREMRANGEBYRANK', due, 0, taken - 1) end
	next_lease = math.min(next_lease, now + lease)
end
if next_lease < math.huge then answer[2] = tostring(next_lease - now) end

if deaf_for ~= '0' then redis.pcall('SET', deaf, 1, 'PX', deaf_for) end
-- The server looks for expired keys ten times a second, so a nearer alarm would
-- only ring after the workers' own timers. One that cannot be read is left alone.
if next_due and next_due / 1000 > now + 100 then
	local armed = redis.pcall('GET', alarm)
	if armed ~= next_due and type(armed) ~= 'table' then arm(next_due) end
end
return answer
