-- ARGV: serial, keep, then ID, score and record for each task.
-- Returns the positions, from 0, of the tasks left out because of keep.
local keep = ARGV[2] == '1'
local kept = keep and recall()
if kept then
	prepare_remember()
	return kept
end

kept = {}
local ids, fields, entries, n = {}, {}, {}, 0
for i = 3, #ARGV, 3 do
	local id = ARGV[i]
	if keep and redis.call('ZSCORE', due, id) then
		kept[#kept + 1] = i / 3 - 1
	else
		n = n + 1
		ids[n] = id
		fields[2 * n - 1], fields[2 * n] = id, ARGV[i + 2]
		entries[2 * n - 1], entries[2 * n] = ARGV[i + 1], id
	end
end
if n == 0 then return kept end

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
