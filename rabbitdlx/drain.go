package rabbitdlx

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/batch"
	"github.com/tarry-go/tarry/internal/journal"
	"github.com/tarry-go/tarry/internal/limits"
	"github.com/tarry-go/tarry/internal/retry"
)

const (
	// drainRounds bounds the sweeps, for a namespace that producers still write to.
	drainRounds = 4
	// drainIdle is when a message that was counted is taken to have gone to a worker, or expired.
	drainIdle = time.Second
)

// A drain takes some queues' tasks out of the rungs, and wherever else they wait.
type drain struct {
	*broker
	job      backend.Drain
	conn     *amqp.Connection
	journals map[string]*journal.Reader // of the queues to drain
	taken    int                        // in this sweep
}

// Drain implements backend.Drainer. It leaves the tasks in named delays, since only the
// broker knows when those are due.
func (b *broker) Drain(ctx context.Context, job backend.Drain) (left int, err error) {
	d := &drain{broker: b, job: job, journals: map[string]*journal.Reader{}}
	for _, queue := range job.Queues {
		d.journals[queue] = b.journal.NewReader(ctx, queue)
		defer d.journals[queue].Close()
	}
	_, delays, err := b.listQueues(ctx)
	if err != nil {
		return 0, describe("drain", err)
	}
	err = b.withConnection(ctx, func(conn *amqp.Connection) error {
		d.conn = conn
		// Tasks go from one queue to another meanwhile, so it takes an empty sweep to be sure.
		for round := 0; round == 0 || round < drainRounds && d.taken > 0; round++ {
			d.taken = 0
			if err := d.sweep(ctx); err != nil {
				return err
			}
		}
		left = d.taken // tasks still come, so about as many will have since
		return b.declare(conn, func(counter *declarer) {
			for _, delay := range delays {
				left += counter.countIfFound(b.name("delay", delay))
			}
		})
	})
	return left, describe("drain", err)
}

// sweep goes the way that tasks do: from the longest rung to their own queue.
func (d *drain) sweep(ctx context.Context) error {
	for _, ttl := range slices.Backward(rungs.Rungs) {
		if err := d.empty(ctx, d.rungName(ttl), ""); err != nil {
			return err
		}
	}
	if err := d.empty(ctx, d.name("parked"), ""); err != nil {
		return err
	}
	for _, queue := range d.job.Queues {
		if err := d.empty(ctx, d.name("queue", queue), queue); err != nil {
			return err
		}
	}
	return nil
}

// empty reads as many messages as a broker's queue has now. owner is "" if queues share it.
func (d *drain) empty(ctx context.Context, name, owner string) error {
	return d.declare(d.conn, func(on *declarer) {
		if !on.findQueue(name) {
			return
		}
		on.do(func() error {
			first, found, err := on.ch.Get(name, false) // unlike a declaration, it counts truly when the queue is slow
			if err != nil || !found {
				return err
			}
			if err := d.handle(ctx, name, owner, []amqp.Delivery{first}); err != nil {
				return err
			}
			if err := d.handleMore(ctx, on.ch, name, owner, int(first.MessageCount)); err != nil {
				return err
			}
			var late []amqp.Delivery
			if err := flushAcks(on.ch, name, func(m amqp.Delivery) { late = append(late, m) }); err != nil {
				return err
			}
			return d.handle(ctx, name, owner, late) // if their acknowledgements are lost, the next sweep has them
		})
	})
}

func (d *drain) handleMore(ctx context.Context, ch *amqp.Channel, name, owner string, count int) error {
	if count == 0 {
		return nil
	}
	messages, err := consume(ch, name, "tarry", min(count, baseWindow), nil)
	for err == nil && count > 0 {
		select {
		case m, open := <-messages:
			if !open {
				return amqp.ErrClosed
			}
			some := collectBatch(m, messages)
			count, err = count-len(some), d.handle(ctx, name, owner, some)
		case <-time.After(drainIdle):
			count = 0
		}
	}
	if err == nil {
		err = ch.Cancel("tarry", false)
	}
	if err != nil {
		return err
	}
	var rest []amqp.Delivery
	for m := range messages {
		rest = append(rest, m)
	}
	return d.handle(ctx, name, owner, rest)
}

// handle gives up the tasks of the queues to drain, sends the others on, and then
// acknowledges them all.
func (d *drain) handle(ctx context.Context, name, owner string, messages []amqp.Delivery) error {
	if len(messages) == 0 {
		return nil
	}
	var tasks []incoming
	var others []outgoing
	for _, m := range messages {
		intended, _ := d.intendedQueue(m)
		in, _, cutShort := d.decodeArrival(cmp.Or(intended, owner, m.RoutingKey), m)
		switch fatal := cmp.Or(cutShort, in.err, limits.Check(in.Record)); {
		case d.journals[in.Queue] != nil && fatal != nil:
			others = append(others, in.toDead(fatal.Error()))
		case d.journals[in.Queue] != nil:
			tasks = append(tasks, in)
		case owner == "" && name != d.name("parked"):
			others = append(others, in.toOutgoing())
		default:
			parked := d.redirect(m)
			parked.parked = true
			others = append(others, parked)
		}
	}
	if err := d.take(ctx, tasks); err != nil {
		return err
	}
	if len(others) > 0 {
		if err := cmp.Or(d.publisher.send(ctx, others)...); err != nil {
			return err
		}
	}
	return messages[len(messages)-1].Ack(true)
}

// take leaves out the tasks that were cancelled or replaced.
func (d *drain) take(ctx context.Context, tasks []incoming) error {
	checking, cancel := context.WithTimeout(ctx, 6*retry.CallTimeout)
	defer cancel()
	for queue, indexes := range batch.Group(tasks, func(in incoming) string { return in.Queue }) {
		var stamps []*journal.Stamp
		for _, i := range indexes {
			stamps = append(stamps, tasks[i].stamp)
		}
		if err := d.journals[queue].Check(checking, stamps, time.Now()); err != nil {
			return fmt.Errorf("read the journal of %s: %w", queue, err)
		}
	}
	var records []backend.Record
	for _, in := range tasks {
		if !in.stamp.IsSuperseded() {
			records = append(records, in.stamp.Refreshed(in.Record))
		}
	}
	d.taken += len(tasks)
	return d.job.Take(ctx, records)
}
