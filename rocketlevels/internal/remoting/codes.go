package remoting

// The kinds of request.
const (
	pullMessages     Code = 11
	queryOffset      Code = 14
	updateOffset     Code = 15
	getSettings      Code = 26
	getRuntimeInfo   Code = 28
	heartbeat        Code = 34
	listMembers      Code = 38
	membersChanged   Code = 40 // from a broker
	lockQueues       Code = 41
	unlockQueues     Code = 42
	getRoute         Code = 105
	getClusters      Code = 106
	listTopics       Code = 206
	deleteGroup      Code = 207
	deleteTopic      Code = 215
	deleteTopicRoute Code = 216
	sendMessage      Code = 310
	sendBatch        Code = 320
	getGroup         Code = 352
)
