-- Every script gets all of one queue's keys, and a call's serial number.
--
-- Redis does not undo a script that it stops part-way. So each script first has
-- the server refuse what it will, by reading and by writes that change nothing,
-- and only then moves a task. Rights and types cannot change under a script, and
-- a full server refuses only a first write that adds.
local keys, serial = KEYS, ARGV[1]

-- While the slot migrates the keys come last among the arguments, undeclared,
-- and the node that the slot is leaving refuses any that it does not have.
local migrating = #KEYS == 0
if migrating then
	keys = {}
	for i = 8, 1, -1 do keys[i] = table.remove(ARGV) end
end
local due, tasks, leases, claims, dead, alarm, deaf, receipt = unpack(keys)

-- No task has this ID.
local nobody = ''

-- Beside tokens, claims holds the pause and the last errors. A key of their own
-- would mostly be absent, which a migrating slot cannot tell from moved, and would
-- cost a command wherever a task ends. The pause's field is too long for an ID.
local paused = 'paused' .. string.rep('.', 250)

-- An entry of claims is TOKEN, TOKEN:ERROR, or for a pending task :ERROR.
local function split_entry(entry)
	return (entry or ''):match('^(%d*):?(.*)')
end

local function server_ms()
	local time = redis.call('TIME')
	return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- score_at returns the score at a rank of a sorted set, as text, or nil.
local function score_at(set, rank)
	return redis.call('ZRANGE', set, rank, rank, 'WITHSCORES')[2]
end

-- A record has a version, and a turn of 20 bytes: its attempt, at and first at. A
-- series' goes on with 8 bytes for its rule's sum, and 8 for its start.
local function is_series(record)
	return record and #record > 37 and record:byte(1) == 3
end

local function is_readable(record)
	return record and #record > 21 and record:byte(1) == 1 or is_series(record)
end

local function attempt_of(record)
	return is_readable(record) and struct.unpack('>I4', record, 2) or 0
end

-- with_turn replaces as much of a record's turn as it is given.
local function with_turn(record, turn)
	return record:sub(1, 1) .. turn .. record:sub(#turn + 2)
end

-- last_error is '' at a first attempt, whatever an earlier task has left.
local function last_error(id, record)
	local entry = attempt_of(record) > 1 and redis.pcall('HGET', claims, id)
	return type(entry) == 'string' and select(2, split_entry(entry)) or ''
end

-- score_of is a record's due time, rounded up to microseconds. The nanoseconds
-- are read in halves, since a number in Lua cannot hold them.
local function score_of(record)
	if not is_readable(record) then return 0 end
	local high, low = struct.unpack('>I4I4', record, 6)
	return high * 4294967 + math.ceil((high * 296 + low) / 1000)
end

-- lapsed returns the IDs whose leases have run out.
local function lapsed(now, ...)
	return redis.call('ZRANGEBYSCORE', leases, '-inf', now, ...)
end

-- arm sets the alarm to expire at a score. Its keyspace events wake the workers,
-- and PUBLISH wakes those that cannot get such events. The tasks are safe
-- without either, so neither may fail the script.
local function arm(score)
	pcall(function()
		redis.pcall('SET', alarm, score, 'PX', math.max(1, math.ceil(score / 1000) - server_ms()))
		if migrating or redis.call('EXISTS', deaf) == 1 then redis.call('PUBLISH', alarm, 'set') end
	end)
end

-- Each prepare function changes nothing, and returns one that cannot be refused.

-- The function takes a list of score, ID, score, ID...
local function prepare_enqueue()
	redis.call('ZADD', due, 'XX', 0, nobody)
	local lowest = tonumber(score_at(due, 0) or math.huge)
	return function(entries)
		redis.call('ZADD', due, unpack(entries))
		local earliest
		for i = 1, #entries, 2 do
			local score = tonumber(entries[i])
			if score < lowest then earliest, lowest = entries[i], score end
		end
		if earliest then arm(earliest) end
	end
end

-- keep_error adds to a list for unclaim.
local function keep_error(errors, id, text)
	if text == '' then return end
	errors[#errors + 1] = id
	errors[#errors + 1] = ':' .. text
end

-- unclaim forgets the tasks' errors too, but for any in a list from keep_error.
local function unclaim(ids, errors)
	redis.call('ZREM', leases, unpack(ids))
	redis.call('HDEL', claims, unpack(ids))
	if errors and #errors > 0 then redis.pcall('HSET', claims, unpack(errors)) end
end

local function prepare_unclaim()
	unclaim({ nobody })
	return unclaim
end

-- A client sends a script again when its answer is lost. One whose answer would
-- then differ keeps it in a receipt. A client has a receipt key for each call
-- that it has in flight, and uses it again with a higher serial.
local function remember(answer)
	redis.call('SET', receipt, cmsgpack.pack(tonumber(serial), answer), 'PX', 120000)
	return answer
end

-- This writes any receipt again, which gives the WAIT after a replay something
-- to wait for.
local function prepare_remember()
	redis.call('SET', receipt, redis.call('GET', receipt) or '', 'XX', 'KEEPTTL')
	return remember
end

local function recall()
	local kept = redis.call('GET', receipt)
	if not kept then return nil end
	local last, answer = cmsgpack.unpack(kept)
	if last > tonumber(serial) then error('the caller has given this call up') end
	if last == tonumber(serial) then return answer end
end

-- A worker would rather go without a receipt than wait for its slot to move.
local function can_have_receipt()
	return not migrating or type(redis.pcall('EXISTS', receipt)) == 'number'
end
