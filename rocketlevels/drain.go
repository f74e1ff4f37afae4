package rocketlevels

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/journal"
	"github.com/tarry-go/tarry/internal/retry"
	"github.com/tarry-go/tarry/rocketlevels/internal/remoting"
)

const (
	// drainPace is how often a drain asks whether it has finished.
	drainPace = 500 * time.Millisecond
	// releaseMargin is how late a broker is taken to be, where it will not say.
	releaseMargin = 30 * time.Second
)

// Drain implements backend.Drainer. A message cannot be taken out of a level, so it joins
// each queue's workers, and gives up the tasks as they come out.
func (b *rocketBackend) Drain(ctx context.Context, job backend.Drain) (left int, err error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var draining sync.WaitGroup
	for _, queue := range job.Queues {
		draining.Go(func() {
			if err := b.drainQueue(ctx, queue, job); err != nil {
				fail(err)
			}
		})
	}
	draining.Wait()
	return 0, context.Cause(ctx)
}

// A drain is a consumer that takes every task at once, however far off it is.
type drain struct {
	*consumer
	backend.Drain

	// A worker sends tasks back into the levels, so the wait for those begins only once the
	// last worker has gone. It begins again if the drain gives tasks back, in a handover.
	aloneSince time.Time
	forwarded  int64              // the consumer's forwarding, as of then
	levelEnds  map[string][]int64 // by master, as of then; nil if the brokers will not say
}

func (b *rocketBackend) drainQueue(ctx context.Context, queue string, job backend.Drain) error {
	if route, err := b.routeIfAny(ctx, b.topic(tasksTopic, queue)); err != nil || len(route) == 0 {
		return describe("drain", err)
	}
	d := &drain{consumer: b.newConsumer(ctx, queue), Drain: job}
	d.hold = math.MaxInt64
	defer d.journal.Close()
	if err := d.start(ctx); err != nil {
		return err
	}
	defer d.Close()
	failures := d.outageWhile("draining")
	for {
		if err := d.takeFor(ctx, drainPace); err != nil {
			return err
		}
		finished, err := d.hasFinished(ctx)
		if finished || errors.Is(err, backend.ErrInvalid) {
			return err
		}
		failures.Observe(ctx, d.explain("see what is left", err)) // to return would begin a long wait anew
	}
}

func (d *drain) takeFor(ctx context.Context, period time.Duration) error {
	fetching, cancel := context.WithTimeout(ctx, period)
	defer cancel()
	for fetching.Err() == nil {
		if claims, _ := d.Fetch(fetching, 1000); len(claims) > 0 { // it fails only when its time is up
			if err := d.take(ctx, claims); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

// take leaves out the tasks that were cancelled or replaced.
func (d *drain) take(ctx context.Context, claims []backend.Claim) error {
	stamps := make([]*journal.Stamp, len(claims))
	for i, c := range claims {
		stamps[i] = d.stampOf(c.Token)
	}
	checking, cancel := context.WithTimeout(ctx, 6*retry.CallTimeout)
	defer cancel()
	if err := d.journal.Check(checking, stamps, time.Now()); err != nil {
		return describe("read the journal of "+d.queue, err)
	}
	var records []backend.Record
	outcomes := make([]backend.Outcome, len(claims))
	for i, c := range claims {
		outcomes[i] = backend.Outcome{Claim: c, Action: backend.Done}
		switch {
		case c.Err != nil:
			outcomes[i].Action, outcomes[i].Reason = backend.Dead, c.Err.Error()
		case !stamps[i].IsSuperseded() && d.ledger.find(c.Token) != nil:
			records = append(records, stamps[i].Refreshed(c.Record))
		}
	}
	if err := d.Take(ctx, records); err != nil {
		return err
	}
	return cmp.Or(d.Settle(ctx, outcomes)...)
}

// hasFinished tells the user what it still waits for, if anything.
func (d *drain) hasFinished(ctx context.Context) (bool, error) {
	route, err := d.backend.routeIfAny(ctx, d.topic)
	if err != nil {
		return false, err
	}
	masters := slices.DeleteFunc(readable(d.topic, route), func(mq messageQueue) bool { return mq.ID > 0 })
	switch workers, err := d.countWorkers(ctx, masters); {
	case err != nil:
		return false, err
	case workers > 0:
		d.aloneSince = time.Time{}
		d.Waiting(fmt.Sprintf("the workers of the queue %s to stop; it has %d", d.queue, workers), time.Time{})
		return false, nil
	case d.aloneSince.IsZero() || d.forwarding.Load() != d.forwarded:
		d.forwarded = d.forwarding.Load()
		if d.levelEnds, err = d.readLevelEnds(ctx, masters); err != nil {
			return false, err
		}
		d.aloneSince = time.Now()
	}
	switch longest, err := d.longestUnreleased(ctx, masters); {
	case err != nil:
		return false, err
	case longest > 0:
		d.Waiting("tasks to come out of the broker's delays", d.aloneSince.Add(longest))
		return false, nil
	}
	if err := retry.Sleep(ctx, savePace); err != nil { // the last that were released are yet to be indexed
		return false, err
	}
	backlog, err := d.backend.unread(ctx, d.queue)
	return err == nil && len(backlog) == 0 && d.ledger.isEmpty() && d.forwarding.Load() == d.forwarded, err
}

func (d *drain) countWorkers(ctx context.Context, masters []messageQueue) (workers int, err error) {
	for _, mq := range masters {
		conn, err := d.backend.connTo(ctx, mq)
		if err != nil {
			return 0, err
		}
		members, err := conn.Members(ctx, d.group)
		if err != nil {
			return 0, err
		}
		workers = max(workers, len(slices.DeleteFunc(members, func(m string) bool { return m == d.member })))
	}
	return workers, nil
}

// readLevelEnds returns nil with timers, or for a user who may not see the levels.
func (d *drain) readLevelEnds(ctx context.Context, masters []messageQueue) (map[string][]int64, error) {
	if d.backend.planner.timers {
		return nil, nil
	}
	ends := map[string][]int64{}
	for _, mq := range masters {
		for level := range d.backend.planner.ladder.Rungs {
			mq.Topic, mq.ID = remoting.LevelsTopic, level
			bounds, err := d.backend.peek(ctx, d.group, mq, 0)
			if _, refused := errors.AsType[*remoting.Error](err); refused {
				return nil, nil
			} else if err != nil {
				return nil, err
			}
			if bounds.First == bounds.End {
				bounds.End = 0
			}
			ends[mq.Broker] = append(ends[mq.Broker], bounds.End)
		}
	}
	return ends, nil
}

// longestUnreleased returns the longest delay that may still have a message from before
// aloneSince, or zero. The levels do not say whose messages they have.
func (d *drain) longestUnreleased(ctx context.Context, masters []messageQueue) (longest time.Duration, err error) {
	for _, mq := range masters {
		ends := d.levelEnds[mq.Broker]
		conn, err := d.backend.connTo(ctx, mq)
		if err != nil {
			return 0, err
		}
		var released []int64
		if ends != nil {
			released, err = conn.Released(ctx, len(ends))
		}
		if whole := d.backend.planner.longest() + releaseMargin; ends == nil || remoting.Is(err, remoting.NoPermission) {
			if time.Since(d.aloneSince) < whole {
				longest = whole
			}
			continue
		} else if err != nil {
			return 0, err
		}
		for level, end := range ends {
			if released[level] < end {
				longest = max(longest, d.backend.planner.ladder.Rungs[level])
			}
		}
	}
	return longest, nil
}
