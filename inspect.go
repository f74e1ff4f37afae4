package tarry

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/limits"
)

const maxPage = 1000

const inspecting = "inspect live tasks, as " + haveListing + " can"

// QueueStats counts the tasks of a queue, by state.
type QueueStats = backend.Stats

// QueueCounts is what a server can tell of [QueueStats]. A nil field is unknown.
type QueueCounts = backend.Counts

// A StoredTask is a task that is pending or running. Its At and Attempt are those
// of the run that is next or under way.
type StoredTask struct {
	Delivery
	Running bool
	// LastError is the start of the error of the last attempt that failed, where a store has it.
	LastError string
	// Err is set if the stored bytes cannot be decoded.
	Err error
	// SeriesStart is when a series' first occurrence was due, from which @every counts.
	SeriesStart time.Time
}

// A Page asks for part of a listing. The zero value is the first hundred.
type Page struct {
	// After is what the call for the previous page returned as next.
	After string
	// Limit is at most 1,000.
	Limit int
}

func (p Page) limit() (int, error) {
	if p.Limit < 0 || p.Limit > maxPage {
		return 0, invalid("Limit", "%d, and it must be 0 to %d", p.Limit, maxPage)
	}
	return cmp.Or(p.Limit, 100), nil
}

// advancesTo is false for a page that ends where it began. A caller who walks the
// pages would then never stop.
func (p Page) advancesTo(next string) bool { return next == "" || next != p.After }

func stuckListing(method string) error {
	return fmt.Errorf("tarry: the backend's %s must start just after the task that it is given, and returned that task again", method)
}

// Queues returns the sorted names of the queues that have tasks, live or dead. A broker
// also has those that are empty now. If it cannot name some, the others come with an error.
func Queues(ctx context.Context, s Scheduler) (queues []string, err error) {
	type queueLister interface {
		Queues(ctx context.Context) ([]string, error)
	}
	err = callOptional(ctx, s, "", "list its queues", func(ctx context.Context, b queueLister, _ string) error {
		queues, err = b.Queues(ctx)
		return err
	})
	slices.Sort(queues)
	return slices.Compact(queues), err
}

// Stats counts a queue's tasks exactly. It is [ErrUnsupported] on a broker, where
// [Count] works.
func Stats(ctx context.Context, s Scheduler, queue string) (stats QueueStats, err error) {
	err = callOptional(ctx, s, queue, "count exactly, as "+haveExactCancel+" can; Count gives what it knows", func(ctx context.Context, b backend.Inspector, queue string) error {
		stats, err = b.Stats(ctx, queue, time.Now().Round(0))
		return err
	})
	return stats, err
}

// Count counts as much of a queue as its server can. That is all of [Stats] on a store,
// and at least the overdue and the dead tasks on a broker.
func Count(ctx context.Context, s Scheduler, queue string) (counts QueueCounts, err error) {
	stats, err := Stats(ctx, s, queue)
	if err == nil {
		return QueueCounts{Pending: &stats.Pending, Overdue: stats.Overdue, Running: &stats.Running, Dead: stats.Dead, OldestOverdue: &stats.OldestOverdue}, nil
	}
	if errors.Is(err, ErrUnsupported) {
		err = callOptional(ctx, s, queue, "count its tasks", func(ctx context.Context, b backend.Counter, queue string) error {
			counts, err = b.Count(ctx, queue, time.Now().Round(0))
			return err
		})
	}
	return counts, err
}

// CountDue returns, for each of up to 100 times, how many pending tasks are due by then. A
// series counts once. It is [ErrUnsupported] on RabbitMQ and RocketMQ.
func CountDue(ctx context.Context, s Scheduler, queue string, times ...time.Time) (counts []int, err error) {
	const maxTimes = 100
	if len(times) == 0 || len(times) > maxTimes {
		return nil, invalid("times", "there are %d, and there must be 1 to %d", len(times), maxTimes)
	}
	epoch := time.Unix(0, 0)
	storable := make([]time.Time, len(times))
	for i, t := range times {
		storable[i] = epoch.Add(max(t.Sub(epoch), 0)) // Sub stops at what nanoseconds can hold
	}
	err = callOptional(ctx, s, queue, "count tasks by due time, as "+haveListing+" can", func(ctx context.Context, b backend.DueCounter, queue string) error {
		counts, err = b.CountDue(ctx, queue, storable)
		return err
	})
	return counts, err
}

// Get returns a task that is pending or running, or [ErrNotFound]. Like [List], it is
// [ErrUnsupported] on RabbitMQ and RocketMQ. Kafka cannot tell that a task is running.
func Get(ctx context.Context, s Scheduler, queue, id string) (task StoredTask, err error) {
	if err := checkID(id); err != nil {
		return task, err
	}
	err = callOptional(ctx, s, queue, inspecting, func(ctx context.Context, b backend.Lister, queue string) error {
		stored, err := b.Get(ctx, queue, id)
		if err == nil {
			task = storedTaskOf(stored)
		}
		return err
	})
	return task, err
}

// List returns a page of a queue's pending tasks, soonest first. next is for the
// following page's After, and is "" if there is none.
func List(ctx context.Context, s Scheduler, queue string, page Page) (tasks []StoredTask, next string, err error) {
	return listPage(ctx, s, queue, page, inspecting, "List", backend.Lister.List)
}

// ListRunning is [List] for the tasks that are running. It is [ErrUnsupported] on a broker.
func ListRunning(ctx context.Context, s Scheduler, queue string, page Page) (tasks []StoredTask, next string, err error) {
	return listPage(ctx, s, queue, page, "list running tasks, as "+haveExactCancel+" can", "ListRunning", backend.RunningLister.ListRunning)
}

func listPage[Interface any](ctx context.Context, s Scheduler, queue string, page Page, ability, method string,
	list func(Interface, context.Context, string, backend.Cursor, int) ([]backend.Stored, error),
) (tasks []StoredTask, next string, err error) {
	limit, limitErr := page.limit()
	after, afterErr := parseCursor(page.After)
	if err := cmp.Or(limitErr, afterErr); err != nil {
		return nil, "", err
	}
	err = callOptional(ctx, s, queue, ability, func(ctx context.Context, b Interface, queue string) error {
		found, err := list(b, ctx, queue, after, limit+1)
		if len(found) > limit {
			found = found[:limit]
			next = fmt.Sprintf("%d.%s", found[limit-1].At.UnixNano(), base64.RawURLEncoding.EncodeToString([]byte(found[limit-1].ID)))
		}
		for _, stored := range found {
			tasks = append(tasks, storedTaskOf(stored))
		}
		return err
	})
	if err == nil && !page.advancesTo(next) {
		return nil, "", stuckListing(method)
	}
	return tasks, next, err
}

func parseCursor(text string) (backend.Cursor, error) {
	if text == "" {
		return backend.Cursor{}, nil
	}
	due, encoded, ok := strings.Cut(text, ".")
	nanos, dueErr := strconv.ParseInt(due, 10, 64)
	id, idErr := base64.RawURLEncoding.DecodeString(encoded)
	if !ok || dueErr != nil || idErr != nil {
		return backend.Cursor{}, invalid("After", "it did not come from List")
	}
	return backend.Cursor{At: time.Unix(0, nanos), ID: string(id)}, nil
}

func storedTaskOf(s backend.Stored) StoredTask {
	return StoredTask{Delivery: deliveryOf(s.Record), Running: s.Running, LastError: s.LastError, Err: s.Err, SeriesStart: s.Start}
}

func checkID(id string) error {
	if id == "" {
		return invalid("ID", "it is empty")
	}
	return limits.Check(backend.Record{ID: id})
}

// callOptional calls f with one of the backend's optional interfaces.
func callOptional[Interface any](ctx context.Context, s Scheduler, queue, ability string, f func(context.Context, Interface, string) error) error {
	inner, unwrapErr := unwrap(s)
	queue, queueErr := queueName(queue)
	if err := cmp.Or(unwrapErr, queueErr); err != nil {
		return err
	}
	optional, ok := backend.Optional[Interface](inner.backend)
	if !ok {
		return fmt.Errorf("%w: %s cannot %s", ErrUnsupported, inner.info.Name, ability)
	}
	return inner.engine.Call(ctx, func(ctx context.Context) error { return f(ctx, optional, queue) })
}
