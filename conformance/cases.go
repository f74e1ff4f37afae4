package conformance

type testCase struct {
	name    string
	promise string
	run     func(*trial)
	alone   bool // it measures, so nothing may run beside it
	// heavy cases load the machine, which a short lease would not survive. So they
	// run alone, and with the default lease.
	heavy bool
}

// cases follows the contract's rules in order, then the capabilities, and then the
// driver contract. Those that run alone come last, and Accuracy before any that
// leaves the server with work.
var cases = []testCase{
	{name: "NeverEarly", promise: "no handler starts before its task is due", run: neverEarly},
	{name: "NeverLost", promise: "every stored task runs, even one stored before any worker", run: neverLost},
	{name: "DeadWorker", promise: "a dead worker's task runs again, but not for ever", run: deadWorker},
	{name: "Once", promise: "while nothing fails, workers that share a queue run each task once", run: once},
	{name: "AnyDelay", promise: "delays up to ten years are kept, and hold up no other task", run: anyDelay},
	{name: "Bytes", promise: "IDs, payloads and headers come back as given", run: bytesAsGiven},
	{name: "Names", promise: "queues and namespaces never meet", run: namesApart},
	{name: "Limits", promise: "bad input is ErrInvalid, and writes nothing", run: limits},
	{name: "Retry", promise: "an error, panic or timeout is retried after the backoff", run: retries},
	{name: "Snooze", promise: "a snoozed task runs again at no cost in attempts", run: snooze},
	{name: "Dead", promise: "a task with no attempts left stops, and frees its ID", run: dead},
	{name: "Leases", promise: "a running task stays its worker's, through a drain too", run: leases},
	{name: "StaleWorker", promise: "a worker that is cut off causes no loss", run: staleWorker},
	{name: "Shutdown", promise: "a stopping worker finishes what it started and gives back the rest", run: shutdown},
	{name: "Grace", promise: "handlers are cancelled after Grace, at no cost in attempts", run: grace},
	{name: "Close", promise: "Close drains workers, and then every call is ErrClosed", run: closing},
	{name: "Outage", promise: "Run outlasts an outage, and calls honour their context", run: outage},
	{name: "SharedBacklog", promise: "a slow task holds up no other, and a worker added to a backlog helps within seconds", run: sharedBacklog},
	{name: "Durable", promise: "tasks outlive their scheduler, or Require refuses", run: durable},
	{name: "Cancel", promise: "a Cancel before the due time wins, or is ErrUnsupported", run: cancel},
	{name: "Replace", promise: "scheduling a pending ID replaces it, or Replace is ErrUnsupported", run: replace},
	{name: "ExactCancel", promise: "Cancel and Keep answer exactly, or Keep is ErrUnsupported", run: exactCancel},
	{name: "Transactional", promise: "tasks commit and roll back with a transaction, or InTx is ErrUnsupported", run: transactional},
	{name: "DeadTasks", promise: "dead tasks are listed, revived and discarded, or that is ErrUnsupported", run: deadTasks},
	{name: "DeadTogether", promise: "a listing is whole beside another, and what Discard removes is gone", run: deadTogether},
	{name: "Inspection", promise: "live tasks are counted, found and listed, or that is ErrUnsupported", run: inspection},
	{name: "Counting", promise: "overdue and dead tasks are counted and the rest is true or unknown, or that is ErrUnsupported", run: counting},
	{name: "Removal", promise: "where a Move can remove listed tasks, one that has changed since is left", run: removal},
	{name: "DeadFromElsewhere", promise: "where a Move can store dead tasks, they are listed whole", run: deadFromElsewhere},
	{name: "Series", promise: "a series that three replicas declare runs each occurrence once, or Repeat is ErrUnsupported", run: series},
	{name: "SeriesDeclared", promise: "declaring a series again changes its payload, and not an occurrence that is pending, overdue or running", run: seriesDeclared},
	{name: "SeriesChanged", promise: "another rule or none replaces a series, and Cancel ends it during a run", run: seriesChanged},
	{name: "SeriesDead", promise: "an occurrence that dies is kept, and neither that nor its revival ends or forks the series", run: seriesDead},
	{name: "Pause", promise: "no worker starts a paused queue's tasks, which cost no attempt, or Pause is ErrUnsupported", run: pause},
	{name: "RateLimit", promise: "a rate holds over all workers and outlasts one of them, or RateLimit is ErrUnsupported", run: rateLimit},
	{name: "OnCall", promise: "Ping, Reschedule, Purge, ListRunning and CountDue work, or are ErrUnsupported", run: onCall},
	{name: "FetchLimit", promise: "Fetch blocks until it has claims, keeps to its limit and claims no task twice", run: fetchLimit},
	{name: "StaleOutcomes", promise: "where there are leases, no outcome of a lost or spent claim changes its task", run: staleOutcomes},
	{name: "LapsedLeases", promise: "where there are leases, inspection shows a task whose lease has run out as pending", run: lapsedLeases},
	{name: "Accuracy", promise: "under load none is early, lost or repeated, and lateness is bounded", run: accuracy, alone: true},
	{name: "QuietDeploy", promise: "a worker that joins or leaves cancels nothing, repeats nothing and makes no task 2 s late", run: quietDeploy, alone: true},
	{name: "Contention", promise: "with ExactCancel, writers and workers that fight over a few IDs see no error", run: contention, heavy: true},
	{name: "FailureStorm", promise: "thousands of tasks that fail at once all end dead, within their attempts", run: failureStorm, heavy: true},
	{name: "ManyDead", promise: "a page among 10,000 dead tasks costs about a page, or listing is ErrUnsupported", run: manyDead, heavy: true},
	{name: "ManyQueues", promise: "one process serves 50 queues, and no task is 2 s late", run: manyQueues, heavy: true},
}
