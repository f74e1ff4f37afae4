-- ARGV: serial, then ID, reason, record and the ms of its death for each task.
if recall() then return prepare_remember()(0) end
for i = 2, #ARGV, 4 do
	redis.call('XADD', dead, '*', 'id', ARGV[i], 'reason', ARGV[i + 1], 'record', ARGV[i + 2], 'died', ARGV[i + 3])
end
return remember(0)
