package kafkawheel

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/codec"
)

const (
	// listingBytes bounds the tasks that one replay keeps for the pages that follow.
	listingBytes = 32 << 20
	// listingIdle is how long those are kept after a page.
	listingIdle = 10 * time.Second
)

// A listing is the first tasks after some cursor, as of one replay.
type listing struct {
	tasks []backend.Stored
	bytes int
	// Tasks after cut were left out. It is nil if none was.
	cut *backend.Cursor

	ends   []int64 // how far each partition has been read
	served int     // how many of tasks the last page had
	expiry *time.Timer
}

func cursorOf(t backend.Stored) backend.Cursor { return backend.Cursor{At: t.At, ID: t.ID} }

func compareCursors(a, b backend.Cursor) int {
	return cmp.Or(a.At.Compare(b.At), cmp.Compare(a.ID, b.ID))
}

func listedSize(t backend.Stored) int { return t.Size() + 256 }

// add keeps a task if it may be among the first that fit a budget. atLeast are kept
// whatever their size.
func (l *listing) add(t backend.Stored, budget, atLeast int) {
	if l.cut != nil && compareCursors(cursorOf(t), *l.cut) > 0 {
		return
	}
	t.Record = t.Clone()
	l.tasks, l.bytes = append(l.tasks, t), l.bytes+listedSize(t)
	if l.bytes <= budget || len(l.tasks) <= atLeast {
		return
	}
	l.sort()
	n := len(l.tasks)
	for ; n > atLeast && l.bytes > budget-budget/4; n-- { // with room to spare, since each trim must sort
		l.bytes -= listedSize(l.tasks[n-1])
	}
	l.tasks = slices.Delete(l.tasks, n, len(l.tasks))
	l.cut = new(cursorOf(l.tasks[n-1]))
}

func (l *listing) sort() {
	slices.SortFunc(l.tasks, func(a, b backend.Stored) int { return compareCursors(cursorOf(a), cursorOf(b)) })
}

// continueAfter drops the tasks up to a cursor, and reports whether that was from the last
// page. So a new walk always sees the log as it is.
func (l *listing) continueAfter(after backend.Cursor) bool {
	i := slices.IndexFunc(l.tasks[:l.served], func(t backend.Stored) bool { return compareCursors(cursorOf(t), after) == 0 })
	clear(l.tasks[:i+1])
	l.tasks = l.tasks[i+1:]
	return i >= 0
}

// dropChanged reads the log on, and drops the tasks that have been cancelled or replaced.
func (c *cluster) dropChanged(ctx context.Context, queue string, l *listing) error {
	t, err := c.existing(ctx, c.name(tasksTopic, queue))
	if err != nil {
		return err
	}
	changed := map[string]bool{}
	for partition, from := range l.ends {
		if l.ends[partition], err = c.logEnd(ctx, t, partition); err != nil {
			return err
		}
		if err := c.scanPartition(ctx, t, partition, from, l.ends[partition], func(_ int64, m message) {
			if entry, err := codec.DecodeEntry(m.value); err == nil && entry.Origin < 0 {
				_, id, _ := parseKey(m.key)
				changed[string(id)] = true
			}
		}); err != nil {
			return err
		}
	}
	l.tasks = slices.DeleteFunc(l.tasks, func(t backend.Stored) bool { return changed[t.ID] })
	return nil
}

// List implements backend.Lister.
func (c *cluster) List(ctx context.Context, queue string, after backend.Cursor, limit int) ([]backend.Stored, error) {
	l := c.listings.take(queue)
	if l == nil || !l.continueAfter(after) || c.dropChanged(ctx, queue, l) != nil || l.cut != nil && len(l.tasks) < limit {
		err := unlessNotFound(withRetries(ctx, func(ctx context.Context) (err error) {
			l = &listing{}
			l.ends, err = c.replayQueue(ctx, queue, func(t backend.Stored) {
				if t.Err != nil {
					t.At = time.Unix(0, 0) // it still needs a place in the order
				}
				if compareCursors(cursorOf(t), after) > 0 {
					l.add(t, listingBytes, max(limit, 1))
				}
			})
			return err
		}))
		if err != nil {
			return nil, describe("list tasks", err)
		}
		l.sort()
	}
	l.served = min(limit, len(l.tasks))
	page := slices.Clone(l.tasks[:l.served])
	if l.served < len(l.tasks) {
		c.listings.keep(queue, l)
	}
	return page, nil
}

// listings keeps each queue's last listing, so that a walk does not replay the log for every page.
type listings struct {
	mu      sync.Mutex
	byQueue map[string]*listing
}

func (ls *listings) take(queue string) *listing {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := ls.byQueue[queue]
	delete(ls.byQueue, queue)
	if l != nil {
		l.expiry.Stop()
	}
	return l
}

func (ls *listings) keep(queue string, l *listing) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.byQueue == nil {
		ls.byQueue = map[string]*listing{}
	}
	if other := ls.byQueue[queue]; other != nil {
		other.expiry.Stop()
	}
	ls.byQueue[queue], l.expiry = l, time.AfterFunc(listingIdle, func() { ls.take(queue) })
}

func (ls *listings) close() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, l := range ls.byQueue {
		l.expiry.Stop()
	}
	ls.byQueue = nil
}
