package kafkawheel

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/batch"
	"github.com/tarry-go/tarry/internal/retry"
)

// A consumer is a member of a queue's group, with the partitions that it owns.
type consumer struct {
	cluster *cluster
	queue   string
	topic   topic

	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup
	serial  atomic.Uint64
	wake    signal
	faults  chan error

	mu        sync.Mutex
	owned     map[int]*partition
	safeUntil time.Time // until then the group cannot have given its partitions away
	paused    bool      // for a rebalance
	turn      int
}

func (c *cluster) Consume(ctx context.Context, queue string) (backend.Consumer, error) {
	t, err := c.tasksOf(ctx, queue)
	if err != nil {
		return nil, err
	}
	dead, err := c.deadOf(ctx, queue)
	if err != nil {
		return nil, err
	}
	if err := c.checkRights(ctx, t, dead); err != nil {
		return nil, err
	}
	w := c.newConsumer(ctx, queue, t)
	m := &member{consumer: w, group: c.name(workersGroup, queue), session: c.config.Lease}
	if err := m.join(ctx, false); err != nil {
		w.end()
		m.leave()
		return nil, describe("join the group "+m.group, err)
	}
	w.running.Go(func() { m.stay(w.life, ctx) })
	w.running.Go(w.watchLease)
	return w, nil
}

func (c *cluster) newConsumer(ctx context.Context, queue string, t topic) *consumer {
	w := &consumer{cluster: c, queue: queue, topic: t, wake: newSignal(), faults: make(chan error, 1), owned: map[int]*partition{}}
	w.life, w.end = context.WithCancel(context.WithoutCancel(ctx))
	return w
}

// report has the next Fetch return err, for the engine to log.
func (c *consumer) report(err error) {
	select {
	case c.faults <- err:
	default:
	}
}

func (c *consumer) Fetch(ctx context.Context, limit int) ([]backend.Claim, error) {
	for {
		if claims := c.take(limit); len(claims) > 0 {
			return claims, nil
		}
		select {
		case <-c.wake:
		case err := <-c.faults:
			return nil, err
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (c *consumer) take(limit int) (claims []backend.Claim) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.paused || !c.isSafe() {
		return nil
	}
	for i := 0; i < c.topic.partitions && len(claims) < limit; i++ {
		c.turn = (c.turn + 1) % c.topic.partitions
		if p := c.owned[c.turn]; p != nil {
			claims = p.take(claims, limit)
		}
	}
	return claims
}

// isSafe voids the claims once the lease has run out. The caller holds c.mu.
func (c *consumer) isSafe() bool {
	// The monotonic clock stands still while the machine is suspended.
	if now := time.Now(); now.Before(c.safeUntil) && now.Round(0).Before(c.safeUntil) {
		return true
	}
	if !c.safeUntil.IsZero() {
		c.safeUntil = time.Time{}
		for _, p := range c.owned {
			p.mu.Lock()
			p.voidClaims()
			p.mu.Unlock()
		}
	}
	return false
}

func (c *consumer) watchLease() {
	for retry.Sleep(c.life, c.cluster.config.Lease/8) == nil {
		c.mu.Lock()
		c.isSafe()
		c.mu.Unlock()
	}
}

// renew extends the lease, after an answer from the coordinator. Answers may come in any order.
func (c *consumer) renew(until time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.isSafe() // a gap counts, even one that has just ended
	if until.After(c.safeUntil) {
		c.safeUntil = until
	}
	c.wake.send()
}

// expire ends the lease, when the group has gone on without this member.
func (c *consumer) expire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.safeUntil = time.Now()
	c.isSafe()
}

// pause stops claims for a rebalance, and gives those that are open a moment to
// end, as they would be repeated if their partitions moved. It returns the
// partitions that the worker has, and those of them that still have claims.
func (c *consumer) pause(ctx context.Context) (owned, busy []int) {
	c.mu.Lock()
	c.paused = true
	partitions := maps.Clone(c.owned)
	c.mu.Unlock()
	owned = slices.Sorted(maps.Keys(partitions))
	for range 100 {
		busy = slices.DeleteFunc(slices.Clone(owned), func(n int) bool {
			partitions[n].mu.Lock()
			defer partitions[n].mu.Unlock()
			return len(partitions[n].claims) == 0
		})
		if len(busy) == 0 || retry.Sleep(ctx, 2*time.Millisecond) != nil {
			break
		}
	}
	return owned, busy
}

// own keeps the state of the partitions that stay, which spares their replay.
func (c *consumer) own(numbers []int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for n, p := range c.owned {
		if !slices.Contains(numbers, n) {
			delete(c.owned, n)
			p.stop()
		}
	}
	for _, n := range numbers {
		if c.owned[n] == nil && n < c.topic.partitions {
			c.owned[n] = c.startPartition(n)
		}
	}
	c.paused = false
}

func (c *consumer) Settle(ctx context.Context, outcomes []backend.Outcome) []error {
	return batch.Split(outcomes, func(o backend.Outcome) int { return int(o.Token % (1 << partitionBits)) },
		func(number int, group []backend.Outcome) []error {
			c.mu.Lock()
			p := c.owned[number]
			c.mu.Unlock()
			if p == nil {
				return nil
			}
			return backend.FailAll(len(group), describe("settle tasks", p.settle(ctx, group)))
		})
}

func (c *consumer) Close() error {
	c.end()
	c.running.Wait()
	c.own(nil)
	return nil
}
