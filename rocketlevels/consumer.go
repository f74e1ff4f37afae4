package rocketlevels

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/batch"
	"github.com/tarry-go/tarry/internal/inbox"
	"github.com/tarry-go/tarry/internal/journal"
	"github.com/tarry-go/tarry/internal/outage"
	"github.com/tarry-go/tarry/internal/wake"
	"github.com/tarry-go/tarry/rocketlevels/internal/remoting"
)

// closeWait is how long Close lets the last messages and offsets take.
const closeWait = 3 * time.Second

// A consumer is a member of a queue's consumer group. It has a session with each
// master, and in that an assignment for each message queue that is allocated to it.
// It leaves the group as soon as its worker stops taking tasks: those that are still
// running have safety copies, and need no message queue.
type consumer struct {
	*inbox.Inbox
	backend             *rocketBackend
	queue, topic, group string
	member              string // its client ID in the group
	load                func() backend.Load
	hold                time.Duration // a task that is due sooner becomes a claim, and any other hops

	ledger     *ledger
	journal    *journal.Reader
	forwards   *batch.Queue[*entry]
	forwarding atomic.Int64 // changes as tasks begin and end going back into the levels
	reviewNow  wake.Signal  // asks for a review of the ledger
	ownsFirst  atomic.Int64 // positive while it owns the topic's first message queue, and so renews dead tasks

	// Each is shared by all the sends of its kind.
	forwardOutage, copyOutage, tombstoneOutage *outage.Tracker

	life            context.Context // ends when Close has waited long enough
	stopTaking, end context.CancelFunc
	closing         chan struct{}
	taking, copying sync.WaitGroup
}

// newConsumer returns a consumer that has not started.
func (b *rocketBackend) newConsumer(ctx context.Context, queue string) *consumer {
	c := &consumer{
		Inbox: inbox.New(), backend: b, queue: queue, topic: b.topic(tasksTopic, queue), group: b.topic(workersGroup, queue),
		member: "tarry@" + rand.Text(), load: backend.LoadOf(ctx), hold: b.planner.hold(),
		ledger: newLedger(), journal: b.journal.NewReader(ctx, queue), reviewNow: wake.NewSignal(), closing: make(chan struct{}),
	}
	c.forwardOutage = c.outageWhile("forwarding")
	c.copyOutage = c.outageWhile("sending safety copies")
	c.tombstoneOutage = c.outageWhile("withdrawing safety copies")
	return c
}

func (b *rocketBackend) Consume(ctx context.Context, queue string) (backend.Consumer, error) {
	c := b.newConsumer(ctx, queue)
	if err := c.start(ctx); err != nil {
		c.journal.Close()
		return nil, err
	}
	return c, nil
}

func (c *consumer) start(ctx context.Context) error {
	b, queue := c.backend, c.queue
	route, err := b.prepare(ctx, c.topic, c.group)
	if err != nil {
		return err
	}
	switch _, err := b.prepare(ctx, b.topic(deadTopic, queue), b.readersGroup()); {
	case errors.Is(err, errNoGroup):
		b.config.Logger.Error("tarry: dead tasks cannot be listed or renewed", "queue", queue, "error", err)
	case err != nil:
		return err
	}
	if b.config.Journal {
		if err := c.journal.Load(ctx); err != nil {
			return err
		}
	}
	c.life, c.end = context.WithCancel(context.WithoutCancel(ctx))
	ctx, c.stopTaking = context.WithCancel(ctx)
	c.forwards = batch.New(func(waiting []*entry) int { return min(len(waiting), 2000) }, c.forward)
	c.taking.Go(func() { c.watchRoute(ctx, route) })
	c.taking.Go(func() { c.renewDead(ctx) })
	c.copying.Go(func() { c.keepCopies(c.life, c.closing) })
	return nil
}

// prepare sees that a topic exists, and fails if a broker will not let a group read it.
func (b *rocketBackend) prepare(ctx context.Context, topic, group string) ([]remoting.BrokerRoute, error) {
	route, err := b.ensureTopic(ctx, topic)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	mqs := firstOnEachMaster(readable(topic, route))
	answers := make(chan error, len(mqs))
	for _, mq := range mqs {
		go func() {
			_, err := b.peek(ctx, group, mq, 0)
			answers <- err
		}()
	}
	for range mqs {
		switch err := <-answers; {
		case errors.Is(err, backend.ErrInvalid):
			return nil, err
		case err == nil: // a broker that hangs must not hold up the others
			time.AfterFunc(nextServerAfter, cancel)
		}
	}
	return route, nil
}

// accept gives the engine the pulled tasks that are on their last hop, and sends the
// others on.
func (c *consumer) accept(entries []*entry) {
	for _, e := range entries {
		if e.lastHop {
			c.Add(c.journal.Guard(backend.Claim{Record: e.record, Token: e.token, Lost: e.lost, Err: e.err}, e.stamp))
		} else {
			c.forwards.Add(e)
		}
	}
}

// giveBack sends again the claims that the engine has not fetched. It never will, if
// the worker is stopping.
func (c *consumer) giveBack() {
	for _, release := range c.Evict(0) {
		if e := c.ledger.find(release.Token); e != nil {
			c.forwards.Add(e)
		}
	}
}

// forward sends tasks on, for as long as they are this worker's.
func (c *consumer) forward(entries []*entry) {
	c.forwarding.Add(1)
	defer c.forwarding.Add(1)
	c.dropSuperseded(entries)
	c.forwardOutage.Retry(c.life, func() error {
		// resend skips the entries that an earlier try has finished.
		errs := c.resend(c.life, entries, func(i int) outgoing { return entries[i].forwarded() })
		return c.explain("send tasks on", cmp.Or(errs...))
	})
}

// dropSuperseded finishes the hops whose tasks were cancelled or replaced. A claim that is
// given back is not held up for that.
func (c *consumer) dropSuperseded(entries []*entry) {
	var stamps []*journal.Stamp
	for _, e := range entries {
		if e.stamp != nil && !e.lastHop {
			stamps = append(stamps, e.stamp)
		}
	}
	if stamps == nil {
		return
	}
	c.journal.CheckHops(c.life, stamps)
	for _, e := range entries {
		if e.stamp.IsSuperseded() {
			c.ledger.finish(e)
		}
	}
}

// resend finishes each entry that is still open once the broker has stored the task
// that replaces it.
func (c *consumer) resend(ctx context.Context, entries []*entry, outgoingOf func(index int) outgoing) []error {
	open := batch.Indexes(entries, func(e *entry) bool { return c.ledger.find(e.token) != nil })
	tasks, errs := make([]outgoing, len(entries)), make([]error, len(entries))
	for _, i := range open {
		tasks[i] = outgoingOf(i)
	}
	batch.SendSome(tasks, errs, open, func(some []outgoing) []error { return c.backend.send(ctx, some) })
	for _, i := range open {
		if errs[i] == nil {
			c.ledger.finish(entries[i])
			if tasks[i].retried {
				c.journal.Retried(tasks[i].Record)
			}
		}
	}
	return errs
}

func (c *consumer) Settle(ctx context.Context, outcomes []backend.Outcome) []error {
	outcomes = c.journal.CheckFailures(ctx, outcomes, c.stampOf)
	type settlement struct {
		*entry // nil if the task is no longer this worker's
		*backend.Outcome
	}
	settlements := make([]settlement, len(outcomes))
	for i := range outcomes {
		settlements[i] = settlement{c.ledger.find(outcomes[i].Token), &outcomes[i]}
	}
	actionOf := func(v settlement) backend.Action {
		if v.entry == nil {
			return backend.Extend // which has nothing to do either
		}
		return v.Action
	}
	return batch.Split(settlements, actionOf, func(action backend.Action, group []settlement) []error {
		entries := make([]*entry, len(group))
		for i, v := range group {
			entries[i] = v.entry
		}
		switch action {
		case backend.Done:
			for _, e := range entries {
				c.ledger.finish(e)
			}
		case backend.Dead:
			return c.deadLetter(ctx, entries, func(i int) string { return group[i].Reason })
		case backend.Retry, backend.Release:
			return c.resend(ctx, entries, func(i int) outgoing {
				next := entries[i].requeued(group[i].Outcome.Record)
				next.retried = action == backend.Retry
				return next
			})
		}
		return nil
	})
}

func (c *consumer) stampOf(token uint64) *journal.Stamp {
	if e := c.ledger.find(token); e != nil {
		return e.stamp
	}
	return nil
}

// Close gives back the claims that were never settled, so that they need not wait for
// their copies.
func (c *consumer) Close() error {
	defer c.end()
	defer time.AfterFunc(closeWait, c.end).Stop()
	c.stopTaking()
	c.journal.Close() // so that the last hops go on unchecked
	c.taking.Wait()
	c.forwards.Wait()
	left := c.ledger.claims()
	c.resend(c.life, left, func(i int) outgoing { return left[i].forwarded() }) // each has a copy to fall back on
	close(c.closing)
	c.copying.Wait()
	return nil
}
