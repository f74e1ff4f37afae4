-- ARGV: serial, pending or running, a score and an ID to start after, limit.
-- Returns each task's ID and score, and what get.lua does. Lapsed tasks are pending.
local wanted, score, after, limit = ARGV[2], ARGV[3], ARGV[4], tonumber(ARGV[5])
local page = {}

-- Lua's own comparison follows the server's locale.
local function is_above(a, b)
	for i = 1, math.min(#a, #b) do
		if a:byte(i) ~= b:byte(i) then return a:byte(i) > b:byte(i) end
	end
	return #a > #b
end

local function precedes(a, b)
	return a.score < b.score or a.score == b.score and is_above(b.id, a.id)
end

local function add_due()
	-- The task itself may be gone, so its rank is searched for among its equals.
	local low, high = redis.call('ZCOUNT', due, '-inf', '(' .. score), redis.call('ZCOUNT', due, '-inf', score)
	while low < high do
		local middle = math.floor((low + high) / 2)
		if is_above(redis.call('ZRANGE', due, middle, middle)[1], after) then high = middle else low = middle + 1 end
	end
	local found = redis.call('ZRANGE', due, low, low + limit - 1, 'WITHSCORES')
	for i = 1, #found, 2 do
		page[#page + 1] = { id = found[i], score = tonumber(found[i + 1]), state = 'pending' }
	end
end

-- Leases are in the order of their deadlines, so all of them are read.
local function add_claimed(ids, state)
	local cursor = { id = after, score = tonumber(score) }
	for _, id in ipairs(ids) do
		local task = { id = id, score = score_of(redis.call('HGET', tasks, id)), state = state }
		if precedes(cursor, task) then page[#page + 1] = task end
	end
	if #ids > 0 then table.sort(page, precedes) end
end

if wanted == 'running' then
	add_claimed(redis.call('ZRANGEBYSCORE', leases, server_ms() + 1, '+inf'), 'running')
else
	add_due()
	add_claimed(lapsed(server_ms()), 'lapsed')
end

local answer = {}
for i = 1, math.min(#page, limit) do
	local task = page[i]
	local record = redis.call('HGET', tasks, task.id) or ''
	for _, field in ipairs({ task.id, string.format('%.0f', task.score), task.state, record, last_error(task.id, record) }) do
		answer[#answer + 1] = field
	end
end
return answer
