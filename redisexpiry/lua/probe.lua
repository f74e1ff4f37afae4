-- Runs each command that a worker's scripts need, with the call's receipt key as
-- scratch, and names the first that fails. What removes comes first, so that a
-- refusal leaves nothing behind and a full server takes the rest.
for _, command in ipairs({
	{ 'ZREM', leases, nobody },
	{ 'HDEL', claims, nobody },
	{ 'ZREMRANGEBYRANK', due, 1, 0 },
	{ 'ZRANGE', due, 1, 0 },
	{ 'ZRANGEBYSCORE', leases, 1, 0 },
	{ 'ZADD', due, 'XX', 0, nobody },
	{ 'HGET', tasks, nobody },
	{ 'HMGET', tasks, nobody },
	{ 'TIME' },
	{ 'EXISTS', deaf },
	{ 'GET', receipt },
	{ 'SET', receipt, '', 'XX' },
	{ 'HSET', receipt, nobody, '' },
	{ 'HDEL', receipt, nobody },
	{ 'XADD', receipt, 'NOMKSTREAM', '*', 'id', nobody },
}) do
	local answer = redis.pcall(unpack(command))
	local refusal = type(answer) == 'table' and answer.err
	-- The server checks the rights before it asks where a key is.
	if refusal and not (migrating and refusal:find('non local key')) then
		return redis.error_reply(refusal .. ' (in ' .. command[1] .. ')')
	end
end
return 0
