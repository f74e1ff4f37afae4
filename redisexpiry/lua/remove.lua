-- ARGV: serial, then ID and record for each task. Removes those that are pending
-- and have that record. Returns the positions, from 0, of the others.
redis.call('ZREM', due, nobody) -- removing first lets a full server drain
redis.call('HDEL', tasks, nobody)
local unclaim, remember = prepare_unclaim(), prepare_remember()
local changed = recall()
if changed then return changed end

changed = {}
local ids = {}
for i = 2, #ARGV, 2 do
	local id = ARGV[i]
	if redis.call('HGET', tasks, id) == ARGV[i + 1] and redis.call('ZSCORE', due, id) then
		ids[#ids + 1] = id
	else
		changed[#changed + 1] = i / 2 - 1
	end
end
if #ids > 0 then
	redis.call('ZREM', due, unpack(ids))
	redis.call('HDEL', tasks, unpack(ids))
	unclaim(ids)
end
return remember(changed)
