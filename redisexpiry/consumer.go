package redisexpiry

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/backend/alarm"
	"github.com/tarry-go/tarry/internal/outage"
	"github.com/tarry-go/tarry/internal/overlap"
)

type consumer struct {
	store *store
	queue string
	alarm *alarm.Alarm

	plan    *overlap.Plan
	tickets tickets

	noEvents  atomic.Bool // the server may send no keyspace events
	stop      context.CancelFunc
	listening sync.WaitGroup
}

func (s *store) Consume(ctx context.Context, queue string) (backend.Consumer, error) {
	c := &consumer{store: s, queue: queue, alarm: s.alarms.Add(queue)}
	c.plan = overlap.NewPlan(c.alarm)
	c.alarm.Nudge() // for a first look
	if err := s.probe(ctx, queue); err != nil {
		s.alarms.Remove(queue, c.alarm)
		return nil, describe("connect", err)
	}
	ctx, c.stop = context.WithCancel(ctx)
	failures := outage.Tracker{Logger: s.config.Logger.With("queue", queue), Message: "tarry: not subscribed; other processes' tasks are noticed at each sweep"}
	c.listening.Go(func() { failures.Retry(ctx, func() error { return c.listen(ctx) }) })
	return c, nil
}

// probe shows that the user may run every command that a worker needs.
func (s *store) probe(ctx context.Context, queue string) error {
	probe := s.newCall(probeScript, queue, newSequence())
	probe.upkeep = true
	// A server that has the script needs only EVALSHA, until it restarts.
	for _, probe.sendSource = range []bool{true, false} {
		if err := s.run(ctx, probe).Err(); err != nil {
			return err
		}
	}
	return nil
}

func (c *consumer) Fetch(ctx context.Context, limit int) ([]backend.Claim, error) {
	return overlap.Fetch(ctx, c, limit)
}

// leaseMillis has two more, for rounding the lease and the server's clock.
func (s *store) leaseMillis() int64 { return s.config.Lease.Milliseconds() + 2 }

func (c *consumer) Close() error {
	c.stop()
	c.listening.Wait()
	c.store.alarms.Remove(c.queue, c.alarm)
	return nil
}
