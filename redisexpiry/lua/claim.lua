-- ARGV: serial, token, the worker's time as a score, limit, lease in ms, and for
-- how many ms the worker asks for PUBLISH.
-- Returns the next score, the ms until a lease ends, how many tasks were taken
-- back, and then the ID and record of each claim. An absent value is ''.
local token, horizon, limit, lease, deaf_for = ARGV[2], ARGV[3], ARGV[4], ARGV[5], ARGV[6]
local now = server_ms()

-- Tasks whose leases have run out are pending again, at the cost of an attempt.
local function reclaim()
	local ids, entries = redis.call('ZRANGEBYSCORE', leases, '-inf', now, 'LIMIT', 0, 1000), {}
	if #ids == 0 then return 0 end
	unclaim(ids)
	for i, id in ipairs(ids) do
		local record, score = redis.call('HGET', tasks, id), 0
		if record and #record > 13 and record:byte(1) == 1 then
			local attempt, at = struct.unpack('>I4I8', record, 2)
			redis.call('HSET', tasks, id, '\1' .. struct.pack('>I4', attempt + 1) .. record:sub(6))
			score = math.ceil(at / 1000)
		end
		entries[2 * i - 1], entries[2 * i] = score, id
	end
	enqueue(entries)
	return #ids
end

-- A replay returns what the first call took, as far as it is still held.
local function retake()
	local held = {}
	for _, id in ipairs(recall() or {}) do
		if redis.call('HGET', claims, id) == token and #held < tonumber(limit) then held[#held + 1] = id end
	end
	if #held > 0 then unclaim(held) end
	return held
end

local function take()
	local ids = redis.call('ZRANGEBYSCORE', due, '-inf', horizon, 'LIMIT', 0, limit)
	if #ids == 0 then return ids end
	redis.call('ZREMRANGEBYRANK', due, 0, #ids - 1) -- removing first lets a full server drain
	return remember(ids)
end

local ids = retake()
local answer = { '', '', tostring(#ids == 0 and reclaim() or 0) }
if #ids == 0 then ids = take() end
if #ids > 0 then
	local records = redis.call('HMGET', tasks, unpack(ids))
	local deadline, deadlines, tokens = string.format('%d', now + lease), {}, {}
	for i, id in ipairs(ids) do
		deadlines[2 * i - 1], deadlines[2 * i] = deadline, id
		tokens[2 * i - 1], tokens[2 * i] = id, token
		answer[2 * i + 2], answer[2 * i + 3] = id, records[i] or ''
	end
	redis.call('ZADD', leases, unpack(deadlines))
	redis.call('HSET', claims, unpack(tokens))
end

if deaf_for ~= '0' then redis.pcall('SET', deaf, 1, 'PX', deaf_for) end
local next_due, next_lease = first(due), first(leases)
if next_due then
	answer[1] = next_due
	-- The server looks for expired keys ten times a second, so a nearer alarm
	-- would only ring after the workers' own timers.
	if next_due / 1000 > now + 100 and redis.call('GET', alarm) ~= next_due then arm(next_due) end
end
if next_lease then answer[2] = tostring(next_lease - now) end
return answer
