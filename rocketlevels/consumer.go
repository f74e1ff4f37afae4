package rocketlevels

import (
	"context"
	"sync"
	"time"

	mq "github.com/apache/rocketmq-client-go/v2/consumer"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/batch"
	"github.com/tarry-go/tarry/internal/inbox"
	"github.com/tarry-go/tarry/internal/retry"
)

// closeWait is how long Close lets hops in flight finish, and then the client.
const closeWait = 2 * time.Second

// A consumer pulls from its share of a topic's message queues. It uses the
// client's pull consumer, whose batches may be acknowledged at any later time.
type consumer struct {
	*inbox.Inbox
	*member
	ledger   *ledger
	forwards *batch.Queue[*entry]

	stopTaking, end context.CancelFunc
	taking, chores  sync.WaitGroup
}

func (b *broker) Consume(ctx context.Context, queue string) (backend.Consumer, error) {
	for _, kind := range []string{tasksTopic, deadTopic} {
		if err := b.ensure(ctx, b.topic(kind, queue)); err != nil {
			return nil, err
		}
		if err := b.checkReadable(ctx, b.topic(kind, queue)); err != nil {
			return nil, err
		}
	}
	m, err := join(ctx, b, queue)
	if err != nil {
		return nil, describe("join the consumer group", err)
	}
	c := &consumer{Inbox: inbox.New(), member: m, ledger: newLedger()}
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	ctx, c.stopTaking = context.WithCancel(ctx)
	c.end = end
	c.forwards = batch.New(func(waiting []*entry) int { return min(len(waiting), 2000) }, func(entries []*entry) {
		retry.Each(life, entries, func(left []*entry) []error { return c.forward(life, left) }, func(err error) {
			b.config.Logger.Warn("tarry: a hop failed; retrying", "queue", queue, "error", err)
		})
	})
	c.taking.Go(func() { c.poll(ctx) })
	c.chores.Go(func() { c.keepLedger(life) })
	c.chores.Go(func() { c.stayMember(life, c.Report) })
	c.chores.Go(func() { c.renewDead(life) })
	return c, nil
}

// poll pulls until ctx ends, and then sends back what was not fetched. Left
// unacknowledged, that would make the next worker repeat all that came after it.
func (c *consumer) poll(ctx context.Context) {
	for c.ledger.awaitRoom(ctx) == nil {
		pulled, err := c.client.Poll(ctx, time.Minute)
		if err != nil {
			continue // there was nothing
		}
		ack := func() { c.client.ACK(context.WithoutCancel(ctx), pulled, mq.ConsumeSuccess) }
		for _, e := range c.ledger.open(c.queue, pulled.GetPQ(), pulled.GetMsgList(), c.broker.planner.hold(), ack) {
			if e.final {
				c.Add(backend.Claim{Record: e.record, Token: e.token, Lost: e.pull.share.lost, Err: e.err})
			} else {
				e.Hop++
				c.forwards.Add(e)
			}
		}
	}
	for _, release := range c.Evict(0) {
		if e := c.ledger.find(release.Token); e != nil {
			c.forwards.Add(e.nextTurn(release.Record))
		}
	}
}

// forward finishes each entry once the broker has its next hop.
func (c *consumer) forward(ctx context.Context, entries []*entry) []error {
	var letters []letter
	var places []int
	for i, e := range entries {
		if !e.pull.share.isLost() {
			letters, places = append(letters, letter{Leg: e.Leg, queue: c.queue, due: e.record.At}), append(places, i)
		}
	}
	errs := make([]error, len(entries))
	for i, err := range c.broker.send(ctx, letters) {
		if errs[places[i]] = err; err == nil {
			c.ledger.finish(entries[places[i]].token)
		}
	}
	return errs
}

func (c *consumer) Settle(ctx context.Context, outcomes []backend.Outcome) []error {
	return batch.Split(outcomes, func(o backend.Outcome) backend.Action { return o.Action },
		func(action backend.Action, group []backend.Outcome) []error {
			errs := make([]error, len(group))
			var again []*entry
			var places []int
			for i, o := range group {
				switch e := c.ledger.find(o.Token); {
				case e == nil:
				case action == backend.Done:
					c.ledger.finish(o.Token)
				case action == backend.Dead:
					if errs[i] = c.bury(ctx, e, o.Reason); errs[i] == nil {
						c.ledger.finish(o.Token)
					}
				case action != backend.Extend:
					again, places = append(again, e.nextTurn(o.Record)), append(places, i)
				}
			}
			for i, err := range c.forward(ctx, again) {
				errs[places[i]] = err
			}
			return errs
		})
}

// keepLedger saves progress far more often than the client would, since whatever
// is not saved when a message queue changes hands runs again.
func (c *consumer) keepLedger(ctx context.Context) {
	for retry.Sleep(ctx, 200*time.Millisecond) == nil {
		if c.ledger.review() {
			_ = c.client.PersistOffset(ctx, c.topic) // the broker does not answer it
		}
	}
}

func (c *consumer) Close() error {
	c.stopTaking()
	c.taking.Wait()
	impatience := time.AfterFunc(closeWait, c.end)
	c.forwards.Wait()
	impatience.Stop()
	c.end()
	ctx, cancel := context.WithTimeout(context.Background(), closeWait)
	defer cancel()
	return describe("leave the consumer group", retry.Abandon(ctx, func() error {
		c.chores.Wait()
		return c.leave()
	}))
}
