// Package overlap keeps a task from waiting for two round trips, when it falls due while
// the call for an earlier task is in flight. Its own call then goes out beside that one.
package overlap

import (
	"context"
	"time"

	"github.com/tarry-go/tarry/backend"
)

// A Consumer is a store's backend.Consumer whose Fetch can be taken in two steps. A wrapper
// hides them, and so is still called by one goroutine at a time.
type Consumer interface {
	// Await blocks until a claim is worth making. One goroutine at a time calls it.
	Await(ctx context.Context, limit int) (Call, error)

	// Claim makes a call that Await has returned, and may find nothing. If the
	// call Overlaps, Claim may run beside Await and beside itself.
	Claim(ctx context.Context, call Call) ([]backend.Claim, error)
}

// A Call asks for up to Limit of the tasks that are due by a time.
type Call struct {
	Limit int
	DueBy time.Time
	// Planned is the earliest due time that was known to be among them. It is zero in a
	// backlog, and if the call is made only on news of a task.
	Planned time.Time
	// Overlaps says that another task is likely to fall due before the answer comes.
	Overlaps bool

	began time.Time
}

// Fetch is backend.Consumer's, with no overlap.
func Fetch(ctx context.Context, c Consumer, limit int) ([]backend.Claim, error) {
	for {
		call, err := c.Await(ctx, limit)
		if err != nil {
			return nil, err
		}
		if claims, err := c.Claim(ctx, call); err != nil || len(claims) > 0 {
			return claims, err
		}
	}
}
