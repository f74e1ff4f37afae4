-- Every script gets all of one queue's keys, and a call's serial number.
local due, tasks, leases, claims, dead, alarm, deaf, receipt = unpack(KEYS)
local serial = ARGV[1]

local function server_ms()
	local time = redis.call('TIME')
	return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- first returns the lowest score of a sorted set, as text, or nil.
local function first(set)
	return redis.call('ZRANGE', set, 0, 0, 'WITHSCORES')[2]
end

-- arm sets the alarm to expire at a score. Its keyspace events wake the workers,
-- and PUBLISH wakes those that have said they cannot get such events. The tasks
-- are safe without either, so neither may fail the script.
local function arm(score)
	redis.pcall('SET', alarm, score, 'PX', math.max(1, math.ceil(score / 1000) - server_ms()))
	if redis.call('EXISTS', deaf) == 1 then
		redis.pcall('PUBLISH', alarm, 'set')
	end
end

-- enqueue takes a list of score, ID, score, ID...
local function enqueue(entries)
	if #entries == 0 then return end
	local before = first(due)
	redis.call('ZADD', due, unpack(entries))
	local earliest, lowest = nil, before and tonumber(before) or math.huge
	for i = 1, #entries, 2 do
		local score = tonumber(entries[i])
		if score < lowest then earliest, lowest = entries[i], score end
	end
	if earliest then arm(earliest) end
end

local function unclaim(ids)
	redis.call('ZREM', leases, unpack(ids))
	return redis.call('HDEL', claims, unpack(ids))
end

-- A client sends a script again when its answer is lost. One whose answer would
-- then differ keeps it in a receipt. A client has a receipt key for each call
-- that it has in flight, and uses it again with a higher serial.
local function remember(answer)
	redis.call('SET', receipt, cmsgpack.pack(tonumber(serial), answer), 'PX', 120000)
	return answer
end

local function recall()
	local kept = redis.call('GET', receipt)
	if not kept then return nil end
	local last, answer = cmsgpack.unpack(kept)
	if last > tonumber(serial) then error('the caller has given this call up') end
	if last == tonumber(serial) then return answer end
end
