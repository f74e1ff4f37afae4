-- ARGV: serial, a score and an ID to start after, limit.
-- Returns the ID, score and record of each pending task.
local score, after, limit = ARGV[2], ARGV[3], ARGV[4]

-- Lua's own comparison follows the server's locale.
local function is_above(a, b)
	for i = 1, math.min(#a, #b) do
		if a:byte(i) ~= b:byte(i) then return a:byte(i) > b:byte(i) end
	end
	return #a > #b
end

-- The task itself may be gone, so its rank is searched for among its equals.
local low, high = redis.call('ZCOUNT', due, '-inf', '(' .. score), redis.call('ZCOUNT', due, '-inf', score)
while low < high do
	local middle = math.floor((low + high) / 2)
	if is_above(redis.call('ZRANGE', due, middle, middle)[1], after) then high = middle else low = middle + 1 end
end

local answer, found = {}, redis.call('ZRANGE', due, low, low + limit - 1, 'WITHSCORES')
for i = 1, #found, 2 do
	for _, field in ipairs({ found[i], found[i + 1], redis.call('HGET', tasks, found[i]) or '' }) do
		answer[#answer + 1] = field
	end
end
return answer
