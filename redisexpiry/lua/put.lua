-- ARGV: serial, keep, whether a series may be there already, then ID, score and
-- record for each task.
-- Returns the positions, from 0, of the tasks left out because of keep.
local keep, may_be_declared = ARGV[2] == '1', ARGV[3] == '1'
local kept = keep and recall()
if kept then
	prepare_remember()
	return kept
end

local function read_stored()
	local ids = {}
	for i = 4, #ARGV, 3 do ids[#ids + 1] = ARGV[i] end
	return redis.call('HMGET', tasks, unpack(ids))
end

local function have_same_rule(a, b)
	return is_series(a) and is_series(b) and a:sub(22, 29) == b:sub(22, 29)
end

kept = {}
local stored = may_be_declared and read_stored()
local ids, fields, entries, n, written = {}, {}, {}, 0, 0
for i = 4, #ARGV, 3 do
	local id, record = ARGV[i], ARGV[i + 2]
	local old = stored and stored[(i - 1) / 3]
	local declared = old and have_same_rule(old, record)
	if keep and (declared or redis.call('ZSCORE', due, id)) then
		kept[#kept + 1] = (i - 4) / 3
	else
		if declared then -- its turn, its start and any claim stay
			record = old:sub(1, 37) .. record:sub(38)
		else
			n = n + 1
			ids[n], entries[2 * n - 1], entries[2 * n] = id, ARGV[i + 1], id
		end
		written = written + 1
		fields[2 * written - 1], fields[2 * written] = id, record
	end
end
if written == 0 then return kept end
if n == 0 then
	redis.call('HSET', tasks, unpack(fields))
	return kept
end

local function any_is_claimed()
	for _, id in ipairs(ids) do
		if redis.call('HGET', tasks, id) and not redis.call('ZSCORE', due, id) then return true end
	end
end

local enqueue = prepare_enqueue() -- adding first lets a full server refuse
local unclaim = (not migrating or any_is_claimed()) and prepare_unclaim()
local remember = keep and prepare_remember()

-- Only an ID that was known can be claimed.
if redis.call('HSET', tasks, unpack(fields)) < n and unclaim then unclaim(ids) end
enqueue(entries)
return keep and remember(kept) or kept
