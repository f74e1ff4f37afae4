// Package tarry runs a task when it is due, on infrastructure that you already
// have.
//
// Import a backend for its URL scheme, [Open] a [Scheduler], schedule tasks
// from any process, and call [Scheduler.Run] wherever they should run:
//
//	import _ "github.com/tarry-go/tarry/polling/sqlite"
//
//	s, err := tarry.Open(ctx, "sqlite:tasks.db")
//	...
//	_, err = s.Schedule(ctx, tarry.Task{Queue: "close", ID: "order-42", Delay: 30 * time.Minute})
//	...
//	err = s.Run(ctx, "close", closeIfUnpaid)
//
// On every backend a task never starts early and is never lost. It runs once
// while nothing fails, and may run again after a fault, so handlers should be
// idempotent. [Capabilities] tell what a backend promises beyond that.
package tarry
