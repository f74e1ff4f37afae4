package rabbitdlx

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tarry-go/tarry/internal/journal"
	"github.com/tarry-go/tarry/internal/retry"
)

const (
	// journalRetention outlasts a weekend with no worker.
	journalRetention = 72 * time.Hour
	// The broker deletes whole segments, and its own are 500 MB.
	journalSegmentBytes = 16 << 20

	// barrierLead is about how long a barrier takes to come back. See journal.Config.Lead.
	barrierLead = 2 * time.Millisecond

	streamPrefetch = 512
	offsetHeader   = "x-stream-offset"

	// A stream that sends nothing for quietTime has nothing more. One that owes a barrier
	// for stuckTime has lost its subscription, as it can when its replica restarts.
	quietTime, stuckTime = 200 * time.Millisecond, 5 * time.Second
)

// journal declares NS/journal/Q.
func (d *declarer) journal(queue string) {
	name := d.name("journal", queue)
	d.addToIndex(name)
	if d.passive {
		d.count(name)
	}
	d.do(func() error {
		_, err := d.ch.QueueDeclare(name, true, false, false, false, amqp.Table{
			"x-queue-type": "stream", "x-max-age": fmt.Sprintf("%.0fh", journalRetention.Hours()), "x-stream-max-segment-size-bytes": int64(journalSegmentBytes),
		})
		return err
	})
}

// streams implements journal.Log.
type streams struct{ *broker }

func (s streams) Append(ctx context.Context, queue string, entry []byte) error {
	return s.publish(ctx, queue, rand.Text(), entry)
}

func (s streams) publish(ctx context.Context, queue, id string, entry []byte) error {
	m := amqp.Publishing{DeliveryMode: amqp.Persistent, MessageId: id, Body: entry}
	return s.publisher.send(ctx, []outgoing{{Publishing: m, queue: queue, journal: true}})[0]
}

func (s streams) Open(queue string, from time.Time) journal.Cursor {
	return &streamCursor{streams: s, queue: queue, from: from}
}

// A streamCursor is a subscription to a journal. It has a connection of its own, since a
// resource alarm blocks any that publishes.
type streamCursor struct {
	streams
	queue string
	from  time.Time

	conn       *amqp.Connection // nil until it has subscribed, and after a fault
	deliveries <-chan amqp.Delivery
	noReplica  bool // on the node that it last tried

	// A new subscription begins with the last message again. If that is not the same,
	// then neither is the stream.
	lastOffset int64
	lastID     string
	resuming   bool
}

func (c *streamCursor) Close() {
	if c.conn != nil {
		closeConn(c.conn)
		c.conn = nil
	}
}

// use subscribes if it must, and starts afresh after a fault of read.
func (c *streamCursor) use(ctx context.Context, read func() error) (err error) {
	if c.conn == nil {
		err = retryWhileQueueStarts(ctx, func() error { return c.subscribe(ctx) })
	}
	if err == nil {
		err = read()
	}
	if err != nil {
		c.Close()
	}
	return describe("read "+c.name("journal", c.queue), err)
}

func (c *streamCursor) subscribe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, retry.CallTimeout)
	defer cancel()
	c.Close()
	c.router.forget(route{journal: c.queue}) // it may have been deleted
	if err := c.router.ensure(ctx, route{journal: c.queue}); err != nil {
		return err
	}
	if c.noReplica {
		ctx = context.WithValue(ctx, otherNodeKey{}, true)
	}
	conn, err := c.dial(ctx)
	if err != nil {
		return err
	}
	c.conn, c.resuming = conn, c.lastID != ""
	args := amqp.Table{offsetHeader: c.from}
	if c.resuming {
		args[offsetHeader] = c.lastOffset
	}
	err = closingOnCancel(ctx, conn, func() error {
		ch, err := conn.Channel()
		if err == nil {
			c.deliveries, err = consume(ch, c.name("journal", c.queue), "tarry", streamPrefetch, args)
		}
		return err
	})
	if c.noReplica = replyCode(err) == amqp.PreconditionFailed; c.noReplica {
		return fmt.Errorf("the node at %s has no running replica; if that lasts, use rabbitmq-streams add_replica: %w", conn.RemoteAddr(), err)
	}
	return c.classify(err)
}

// receive takes what has come from c.deliveries.
func (c *streamCursor) receive(m amqp.Delivery, open bool, visit func(journal.Entry)) error {
	if !open {
		return errors.New("the subscription has ended")
	}
	switch offset, _ := m.Headers[offsetHeader].(int64); {
	case !c.resuming:
		c.lastOffset, c.lastID = offset, m.MessageId
		visit(journal.Entry{Position: offset, Body: m.Body})
	case offset < c.lastOffset: // this node's replica was behind
	case offset == c.lastOffset && m.MessageId == c.lastID:
		c.resuming = false
	default:
		return journal.ErrBroken
	}
	if m.DeliveryTag%(streamPrefetch/4) == 0 { // to a stream, that only asks for more
		return m.Ack(true)
	}
	return nil
}

func (c *streamCursor) Follow(ctx context.Context, interrupt <-chan struct{}, visit func(journal.Entry)) error {
	return c.use(ctx, func() error {
		for enough := time.After(time.Minute); ; {
			select {
			case m, open := <-c.deliveries:
				if err := c.receive(m, open, visit); err != nil {
					return err
				}
			case <-enough:
				return nil
			case <-interrupt:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	})
}

// ReadToEnd appends a barrier, which is an empty entry, and reads until that comes back.
// AMQP has no other way to find a stream's end.
//
// During a resource alarm the barrier waits, and so does every mark. The stream has then
// been read whole once it falls quiet. Without that, a backlog which had raised the alarm
// could never be worked off.
func (c *streamCursor) ReadToEnd(ctx context.Context, visit func(journal.Entry)) error {
	return c.use(ctx, func() error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		barrier, failed := rand.Text(), make(chan error, 1)
		send := func() {
			if err := c.publish(ctx, c.queue, barrier, journal.EmptyEntry()); err != nil {
				select {
				case failed <- err:
				default:
				}
			}
		}
		go send()
		// If a barrier were lost, other entries would keep the wait from ending. Any copy will do.
		resend := time.NewTicker(stuckTime)
		defer resend.Stop()
		tick := time.NewTicker(quietTime)
		defer tick.Stop()
		for silence := time.Duration(0); ; {
			select {
			case m, open := <-c.deliveries:
				silence = 0
				if err := c.receive(m, open, visit); err != nil {
					return err
				}
				if m.MessageId == barrier && c.resuming {
					return journal.ErrBroken
				} else if m.MessageId == barrier {
					return nil
				}
			case err := <-failed:
				return err
			case <-resend.C:
				go send()
			case <-tick.C:
				silence += quietTime
				if silence > quietTime && c.publisher.isBlocked() {
					return nil
				} else if silence > stuckTime {
					return errors.New("a barrier did not come back")
				}
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	})
}
