package tarry

import (
	"context"
	"time"

	"github.com/tarry-go/tarry/backend"
)

// A Task is work to be done at a time.
type Task struct {
	// Queue groups the tasks that one handler serves. It is 1 to 64 of
	// A-Z a-z 0-9 _ - . : and "" means "default", here and in Cancel and Run.
	Queue string

	// ID is the caller's key for the task within its queue, such as
	// "order-42": up to 255 bytes, compared exactly. It is generated if empty.
	ID string

	// Payload is up to 512 KiB, and Headers up to 16 KiB of keys and values.
	// Both come back as given, and as nil if they were empty.
	Payload []byte
	Headers map[string]string

	// At or Delay says when the task is due, up to 10 years ahead. Setting
	// both is ErrInvalid. Neither, or a time in the past, means now.
	At    time.Time
	Delay time.Duration

	// IfExists says what happens if the ID is already pending.
	IfExists IfExists

	// Repeat makes the task a series, which runs until it is cancelled or replaced:
	//
	//	0 2 * * *                        a cron rule, in UTC
	//	CRON_TZ=Asia/Shanghai 0 2 * * *  in another zone
	//	*/2 * * * * *                    with seconds first
	//	@daily                           also @hourly, @weekly, @monthly and @yearly
	//	@every 90s                       counted from the first due time; also 2d and 1mo
	//
	// At or Delay sets the first run, and with neither it is the rule's next time.
	// Occurrences never overlap, and of those that are missed only one runs.
	//
	// Scheduling a live series again with the same rule changes only its payload and
	// headers, so every replica can declare it as it starts. Repeat needs
	// Capabilities.Replace.
	Repeat string
}

// IfExists says what scheduling does when a task with the same queue and ID is
// pending. The zero value replaces it where the backend can; elsewhere both run.
//
// A task that is running is no longer pending. Scheduling its ID makes a new
// task, which takes the place of any retry of the running one.
type IfExists = backend.IfExists

const (
	// Replace drops the pending task. It needs Capabilities.Replace.
	Replace = backend.Replace
	// Keep leaves the pending task, and answers [ErrExists]. It needs
	// Capabilities.ExactCancel.
	Keep = backend.Keep
)

// A Delivery is one attempt at a task.
type Delivery struct {
	Task              // At is when this attempt was due
	FirstAt time.Time // when the first attempt was due; in a series, that of this occurrence
	Attempt int       // from 1
}

// A Handler does a task. If it returns an error or panics, the task is tried
// again after a pause; see also [Snooze] and [Permanent].
//
// ctx carries the values of Run's context. It ends after [Timeout], when
// another worker may have taken the task over, or when a shutdown's [Grace] is
// spent.
type Handler func(ctx context.Context, d Delivery) error

func deliveryOf(r backend.Record) Delivery {
	d := Delivery{Task: Task{Queue: r.Queue, ID: r.ID, At: r.At, Repeat: r.Repeat}, FirstAt: r.FirstAt, Attempt: r.Attempt}
	if len(r.Payload) > 0 {
		d.Payload = r.Payload
	}
	if len(r.Headers) > 0 {
		d.Headers = r.Headers
	}
	return d
}
