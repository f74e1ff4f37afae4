-- ARGV: serial, lease in ms, then action, ID, token and two details for each
-- outcome. One whose token no longer holds its task does nothing.
local all = {}
for i = 3, #ARGV, 5 do all[#all + 1] = ARGV[i + 1] end
if #all == 0 then return 0 end

local ended, gone, changes = {}, {}, {}
for n, holder in ipairs(redis.call('HMGET', claims, unpack(all))) do
	local i = 5 * n - 2
	local action, id = ARGV[i], ARGV[i + 1]
	if holder == ARGV[i + 2] then
		ended[#ended + 1] = id
		if action == 'done' or action == 'dead' then gone[#gone + 1] = id end
		if action ~= 'done' then changes[#changes + 1] = i end
	end
end
if #ended == 0 then return 0 end
unclaim(ended) -- removing first lets a full server drain

local entries = {}
for _, i in ipairs(changes) do
	local action, id, token, detail, turn = unpack(ARGV, i, i + 4)
	if action == 'extend' then
		redis.call('HSET', claims, id, token)
		redis.call('ZADD', leases, server_ms() + ARGV[2], id)
	elseif action == 'dead' then
		redis.call('XADD', dead, '*', 'id', id, 'reason', detail, 'record', redis.call('HGET', tasks, id) or '')
	else
		local record = action == 'retry' and redis.call('HGET', tasks, id)
		if record then redis.call('HSET', tasks, id, record:sub(1, 1) .. turn .. record:sub(14)) end
		entries[#entries + 1] = detail
		entries[#entries + 1] = id
	end
end
if #gone > 0 then redis.call('HDEL', tasks, unpack(gone)) end
enqueue(entries)
return #ended
