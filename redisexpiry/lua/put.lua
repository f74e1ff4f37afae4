-- ARGV: serial, keep, then ID, score and record for each task.
-- Returns the positions, from 0, of the tasks left out because of keep.
local keep = ARGV[2] == '1'
local kept = keep and recall()
if kept then return kept end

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

-- A full server refuses only a script's first write, so that one must add. Only
-- an ID that was known can be claimed.
if redis.call('HSET', tasks, unpack(fields)) < n then unclaim(ids) end
enqueue(entries)
return keep and remember(kept) or kept
