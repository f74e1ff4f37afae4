package scanner

import (
	"context"
	"database/sql"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/backend/alarm"
	"github.com/tarry-go/tarry/internal/batch"
	"github.com/tarry-go/tarry/internal/overlap"
	"github.com/tarry-go/tarry/internal/retry"
)

const maxClaim = 1000

type consumer struct {
	backend *Backend
	queue   string
	alarm   *alarm.Alarm // rings when there should be rows to claim
	plan    *overlap.Plan

	pauseAlarm    *alarm.Alarm // rings when the queue has been paused or resumed
	checkingPause sync.Mutex

	// The scan that follows a claim holds up no later one.
	rescans     *batch.Queue[struct{}]
	stopRescans context.CancelFunc

	mu          sync.Mutex
	paused      bool          // at the last scan
	first       sql.NullInt64 // likewise, its Outlook.First
	lastScan    time.Time
	nextScan    time.Time
	emptyClaims int   // in a row
	fault       error // of a scan beside Await

	reclaimer *reclaimer
	release   func() // the connection that is kept for workers
}

func newConsumer(ctx context.Context, b *Backend, queue string, release func()) *consumer {
	c := &consumer{
		backend: b, queue: queue, alarm: b.alarms.Add(queue), pauseAlarm: b.alarms.Add(pauseTopic(queue)),
		reclaimer: newReclaimer(b, queue), release: release,
	}
	c.plan = overlap.NewPlan(c.alarm)
	ctx, c.stopRescans = context.WithCancel(context.WithoutCancel(ctx))
	c.rescans = batch.New(func(asked []struct{}) int { return len(asked) }, func([]struct{}) { c.rescan(ctx) })
	return c
}

func (c *consumer) Fetch(ctx context.Context, limit int) ([]backend.Claim, error) {
	return overlap.Fetch(ctx, c, limit)
}

// Await implements overlap.Consumer.
func (c *consumer) Await(ctx context.Context, limit int) (overlap.Call, error) {
	for mustScan := false; ; {
		if err := c.takeFault(); err != nil {
			return overlap.Call{}, err
		}
		if _, next := c.state(); mustScan || !time.Now().Before(next) {
			if err := c.scan(ctx); err != nil {
				return overlap.Call{}, err
			}
		}
		paused, next := c.state()
		awaited := c.alarm
		if paused {
			awaited = c.pauseAlarm
		}
		rang, err := awaited.Wait(ctx, next)
		if err != nil {
			return overlap.Call{}, err
		}
		mustScan = !rang || paused
		if !mustScan {
			return c.plan.Begin(ctx, min(limit, maxClaim)), nil
		}
	}
}

// Claim implements overlap.Consumer.
func (c *consumer) Claim(ctx context.Context, call overlap.Call) ([]backend.Claim, error) {
	ctx, cancel := retry.Linger(ctx)
	defer cancel()
	wanted := Claim{From: c.claimFrom(call), To: call.DueBy.UnixNano(), Token: 1 + rand.Int64N(math.MaxInt64-1), Limit: call.Limit}
	var since time.Time
	var rows []Row
	err := c.backend.untilUncontended(ctx, "claim tasks", func() error {
		paused, err := c.checkPause(ctx)
		if err != nil || paused {
			return err
		}
		since = time.Now()
		rows, err = c.backend.store.Claim(ctx, c.queue, wanted)
		return err
	})
	if err != nil {
		rows = nil
	}
	c.countEmptyClaims(len(rows))
	full := len(rows) == call.Limit
	c.plan.End(call, full, err)
	if err == nil && !full && c.needsScan() { // a backlog needs no scan to find it
		c.rescans.Add(struct{}{})
	}
	claims := make([]backend.Claim, len(rows))
	for i, row := range rows {
		record, err := row.record(c.queue)
		claims[i] = backend.Claim{Record: record, Token: uint64(wanted.Token), Since: since, Lost: row.Lost, Err: err}
	}
	return claims, err
}

// claimFrom spares a worker that is keeping up the index entries of finished tasks, which a
// server clears only now and then. Any row that it so passes over, the next scan finds.
func (c *consumer) claimFrom(call overlap.Call) int64 {
	recent := call.DueBy.Add(-25 * time.Millisecond)
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.first.Valid || call.Planned.Before(recent) {
		return math.MinInt64
	}
	return min(c.first.Int64, recent.UnixNano())
}

func (c *consumer) countEmptyClaims(rows int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.emptyClaims++
	if rows > 0 {
		c.emptyClaims = 0
	}
}

func (c *consumer) Close() error {
	c.stopRescans()
	c.rescans.Wait()
	c.reclaimer.close()
	c.release()
	c.backend.alarms.Remove(c.queue, c.alarm)
	c.backend.alarms.Remove(pauseTopic(c.queue), c.pauseAlarm)
	return nil
}
