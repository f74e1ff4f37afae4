-- ARGV: serial, token, the worker's time as a score, limit, lease in ms, for how
-- many ms the worker asks for PUBLISH, and how many of the next scores it wants.
-- Returns those, apart by spaces; the ms until a lease ends; how many tasks were
-- taken back; and then the ID and record of each claim. An absent value is '', as
-- are the next scores while a pause holds tasks back.
local token, horizon, limit, lease, deaf_for, ahead = unpack(ARGV, 2, 7)
local now, has_receipt = server_ms(), can_have_receipt()

-- The range is empty. Removing first lets a full server drain, and tells even an
-- idle worker that its server has become a replica.
redis.call('ZREMRANGEBYRANK', due, 1, 0)

-- Tasks whose leases have run out are pending again, at the cost of an attempt.
local function reclaim()
	local ids, entries, errors = lapsed(now, 'LIMIT', 0, 1000), {}, {}
	if #ids == 0 then return 0 end
	local enqueue, unclaim = prepare_enqueue(), prepare_unclaim()
	for i, id in ipairs(ids) do
		local record = redis.call('HGET', tasks, id)
		if is_readable(record) then
			redis.call('HSET', tasks, id, with_turn(record, struct.pack('>I4', attempt_of(record) + 1)))
			keep_error(errors, id, last_error(id, record))
		end
		entries[2 * i - 1], entries[2 * i] = score_of(record), id
	end
	enqueue(entries)
	unclaim(ids, errors)
	return #ids
end

-- A replay returns what the first call took, as far as it is still held.
local function still_held()
	local held = {}
	for _, id in ipairs(has_receipt and recall() or {}) do
		if split_entry(redis.call('HGET', claims, id)) == token and #held < tonumber(limit) then held[#held + 1] = id end
	end
	return held
end

local function scores_from(rank)
	local scores, found = {}, redis.call('ZRANGE', due, rank, rank + ahead - 1, 'WITHSCORES')
	for i = 2, #found, 2 do scores[i / 2] = found[i] end
	return scores
end

local ids, reclaimed, taken = still_held(), 0, 0
if #ids == 0 then
	reclaimed = reclaim()
	ids = redis.call('ZRANGEBYSCORE', due, '-inf', horizon, 'LIMIT', 0, limit)
	taken = #ids
end
local upcoming, next_lease = scores_from(taken), tonumber(score_at(leases, 0) or math.huge)
local entries = #ids > 0 and redis.call('HMGET', claims, paused, unpack(ids))
if taken > 0 and entries[1] then ids, upcoming = {}, {} end
local next_due = upcoming[1]
local answer = { table.concat(upcoming, ' '), '', tostring(reclaimed) }

if #ids > 0 then
	local records = redis.call('HMGET', tasks, unpack(ids))
	local deadline, deadlines, tokens = string.format('%d', now + lease), {}, {}
	for i, id in ipairs(ids) do
		deadlines[2 * i - 1], deadlines[2 * i] = deadline, id
		tokens[2 * i - 1], tokens[2 * i] = id, token
		if entries[i + 1] and attempt_of(records[i]) > 1 then
			tokens[2 * i] = token .. ':' .. select(2, split_entry(entries[i + 1]))
		end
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
