package rabbitdlx

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tarry-go/tarry/internal/codec"
	"github.com/tarry-go/tarry/internal/journal"
	"github.com/tarry-go/tarry/internal/retry"
)

const (
	offsetHeader = "x-stream-offset"

	// A stream that sends nothing for quietTime has nothing more. One that owes a barrier
	// for stuckTime has lost its subscription, as it can when its replica restarts.
	quietTime, stuckTime = 200 * time.Millisecond, 5 * time.Second
)

// A stream is NS/journal/key: a queue's journal, or that journal's digests.
type stream struct {
	*broker
	key string
}

func (s stream) append(ctx context.Context, id string, body []byte, headers amqp.Table) error {
	m := amqp.Publishing{DeliveryMode: amqp.Persistent, MessageId: id, Headers: headers, Body: body}
	return s.publisher.send(ctx, []outgoing{{Publishing: m, queue: s.key, journal: true}})[0]
}

// A streamEntry is a message of a stream.
type streamEntry struct {
	codec.DigestEntry
	headers amqp.Table
}

// A streamCursor is a subscription to a stream. It has a connection of its own, since a
// resource alarm blocks any that publishes.
type streamCursor struct {
	stream
	from     time.Time
	prefetch int // a multiple of 4

	conn       *amqp.Connection // nil until it has subscribed, and after a fault
	ch         *amqp.Channel
	deliveries <-chan amqp.Delivery
	noReplica  bool // on the node that it last tried

	// A new subscription begins with the last message again. If that is not the same,
	// then neither is the stream. One that began beyond the stream's end would only be
	// silent, so the cursor first probes the end, and goes back from there.
	last              *codec.DigestEntry
	resuming, probing bool
}

func (c *streamCursor) unsubscribe() {
	if c.conn != nil {
		closeConn(c.conn)
		c.conn = nil
	}
}

// use subscribes if it must, and starts afresh after an error of read.
func (c *streamCursor) use(ctx context.Context, read func() error) (err error) {
	if c.conn == nil {
		err = retryWhileQueueStarts(ctx, func() error { return c.subscribe(ctx) })
	}
	if err == nil {
		err = read()
	}
	if err != nil {
		c.unsubscribe()
	}
	return describe("read "+c.name("journal", c.key), err)
}

func (c *streamCursor) subscribe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, retry.CallTimeout)
	defer cancel()
	c.unsubscribe()
	c.router.forget(route{journal: c.key}) // it may have been deleted
	if err := c.router.ensure(ctx, route{journal: c.key}); err != nil {
		return err
	}
	if c.noReplica {
		ctx = context.WithValue(ctx, otherNodeKey{}, true)
	}
	conn, err := c.dial(ctx)
	if err != nil {
		return err
	}
	c.conn, c.ch, c.resuming, c.probing = conn, nil, c.last != nil, c.last != nil
	if c.resuming {
		return c.consume(ctx, amqp.Table{offsetHeader: "last"})
	}
	return c.consume(ctx, amqp.Table{offsetHeader: c.from})
}

// consume replaces the connection's subscription, if it has one.
func (c *streamCursor) consume(ctx context.Context, args amqp.Table) error {
	ctx, cancel := context.WithTimeout(ctx, retry.CallTimeout)
	defer cancel()
	err := closingOnCancel(ctx, c.conn, func() (err error) {
		if c.ch != nil {
			_ = c.ch.Close() // a fault of the connection shows below
		}
		if c.ch, err = c.conn.Channel(); err == nil {
			c.deliveries, err = consume(c.ch, c.name("journal", c.key), "tarry", c.prefetch, args)
		}
		return err
	})
	if c.noReplica = replyCode(err) == amqp.PreconditionFailed; c.noReplica {
		return fmt.Errorf("the node at %s has no running replica; if that lasts, use rabbitmq-streams add_replica: %w", c.conn.RemoteAddr(), err)
	}
	return c.classify(err)
}

// receive takes what has come from c.deliveries.
func (c *streamCursor) receive(ctx context.Context, m amqp.Delivery, open bool, visit func(streamEntry) error) error {
	if !open {
		return errors.New("the subscription has ended")
	}
	e := codec.DigestEntry{Offset: offsetOf(m), IDSum: crc32.ChecksumIEEE([]byte(m.MessageId)), Body: m.Body}
	isProbe := c.probing
	c.probing = false
	switch {
	case isProbe && e.Offset > c.last.Offset:
		return c.consume(ctx, amqp.Table{offsetHeader: c.last.Offset})
	case !c.resuming:
		c.last = &e
		if err := visit(streamEntry{e, m.Headers}); err != nil {
			return err
		}
	case e.Offset < c.last.Offset: // the probe's, or this node's replica was behind
	case e.Offset == c.last.Offset && e.IDSum == c.last.IDSum:
		c.resuming = false
	default:
		return journal.ErrBroken
	}
	if m.DeliveryTag%uint64(c.prefetch/4) == 0 { // to a stream, that only asks for more
		return m.Ack(true)
	}
	return nil
}

func offsetOf(m amqp.Delivery) int64 {
	offset, _ := m.Headers[offsetHeader].(int64)
	return offset
}

func (c *streamCursor) follow(ctx context.Context, interrupt <-chan struct{}, visit func(streamEntry) error) error {
	return c.use(ctx, func() error {
		for enough := time.After(time.Minute); ; {
			select {
			case m, open := <-c.deliveries:
				if err := c.receive(ctx, m, open, visit); err != nil {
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

// readToEnd appends a barrier, which is an empty entry, and reads until that comes back.
// AMQP has no other way to find a stream's end.
//
// During a resource alarm the barrier waits, and so does every mark. The stream has then
// been read whole once it falls quiet. Without that, a backlog which had raised the alarm
// could never be worked off.
func (c *streamCursor) readToEnd(ctx context.Context, visit func(streamEntry) error) error {
	return c.use(ctx, func() error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		barrier, failed := rand.Text(), make(chan error, 1)
		send := func() {
			if err := c.append(ctx, barrier, journal.EmptyEntry(), nil); err != nil {
				select {
				case failed <- err:
				default:
				}
			}
		}
		go send()
		tick := time.NewTicker(quietTime)
		defer tick.Stop()
		for waited, silence := time.Duration(0), time.Duration(0); ; {
			select {
			case m, open := <-c.deliveries:
				silence = 0
				if err := c.receive(ctx, m, open, visit); err != nil {
					return err
				}
				if m.MessageId == barrier && !c.resuming {
					return nil
				} else if m.MessageId == barrier && offsetOf(m) < c.last.Offset {
					return journal.ErrBroken
				}
			case err := <-failed:
				return err
			case <-tick.C:
				waited, silence = waited+quietTime, silence+quietTime
				switch blocked := c.publisher.isBlocked(); {
				case blocked && silence > quietTime && !c.resuming:
					return nil
				case blocked && silence > stuckTime: // it ends before the last entry
					return journal.ErrBroken
				case silence > stuckTime:
					return errors.New("a barrier did not come back")
				case waited%stuckTime == 0: // if it was lost, other entries keep up the wait
					go send()
				}
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	})
}
