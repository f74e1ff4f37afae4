package rabbitdlx

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tarry-go/tarry/internal/journal"
)

var (
	errRoutePending  = errors.New("the task's route has only just been declared")
	errUnroutable    = errors.New("the broker had no queue for the task")
	errChannelClosed = errors.New("the connection closed before the broker confirmed the task")
	errNacked        = errors.New("the broker refused the task; a queue may be at its length limit")
)

// A confirmChannel is one of the publisher's AMQP channels, in confirm mode. It also follows
// what the broker says unasked: returned messages, and the channel's closing.
type confirmChannel struct {
	router *router
	conn   *amqp.Connection
	alarm  *alarm
	ch     *amqp.Channel
	serial uint64 // numbers the messages, as their correlation IDs; guarded by the publisher's lock

	returned     sync.Map      // the serials of messages that came back
	returnsNoted chan struct{} // can be received from whenever no return is being noted
	hasReturned  atomic.Bool
	ended        chan struct{}
	cause        *amqp.Error // why the channel closed; set before ended is closed
}

func newConfirmChannel(conn *amqp.Connection, alarm *alarm, router *router) (*confirmChannel, error) {
	ch, err := conn.Channel()
	if err == nil {
		err = ch.Confirm(false)
	}
	if err != nil {
		closeConn(conn)
		return nil, err
	}
	c := &confirmChannel{router: router, conn: conn, alarm: alarm, ch: ch, returnsNoted: make(chan struct{}), ended: make(chan struct{})}
	go c.watchReturns(ch.NotifyReturn(make(chan amqp.Return)), ch.NotifyClose(make(chan *amqp.Error, 1)))
	return c, nil
}

// watchReturns notes the messages that could not be routed. The broker confirms those
// too, but returns them first. Neither Go channel has a buffer, so whoever has a confirm
// and then receives from returnsNoted is sure to see the return noted.
func (c *confirmChannel) watchReturns(returns <-chan amqp.Return, closed <-chan *amqp.Error) {
	defer close(c.returnsNoted)
	defer close(c.ended)
	for {
		select {
		case message, open := <-returns:
			if !open {
				c.cause = <-closed
				return
			}
			c.returned.Store(message.CorrelationId, nil)
			c.hasReturned.Store(true)
		case c.returnsNoted <- struct{}{}:
		}
	}
}

// An alarm follows what the broker says of resource alarms on one connection.
type alarm struct {
	unblocked atomic.Pointer[chan struct{}] // set during an alarm, and closed after it
}

func watchAlarms(conn *amqp.Connection) *alarm {
	a, notices := &alarm{}, conn.NotifyBlocked(make(chan amqp.Blocking, 1))
	go func() {
		for notice := range notices {
			if notice.Active {
				a.unblocked.CompareAndSwap(nil, new(make(chan struct{})))
			} else if unblocked := a.unblocked.Swap(nil); unblocked != nil {
				close(*unblocked)
			}
		}
	}()
	return a
}

// waitUntilUnblocked waits for the end of a resource alarm, during which the broker
// reads nothing. If the socket filled, the client would take the connection for dead,
// and what it had written would be sent twice.
func (c *confirmChannel) waitUntilUnblocked(ctx context.Context) {
	if unblocked := c.alarm.unblocked.Load(); unblocked != nil {
		select {
		case <-*unblocked:
		case <-c.ended:
		case <-ctx.Done():
		}
	}
}

// planHop returns where to publish a message now, and the routes that must exist for it:
// the shared one, that of its queue, and that of its rung.
func (t topology) planHop(m outgoing, among int) (exchange, key string, routes [3]route) {
	routes[1] = route{queue: m.queue, delay: m.delay}
	remaining := time.Until(m.due)
	if m.stamped {
		remaining = rungs.Cap(remaining, journal.LongestHop(m.Body, t.horizon))
	}
	rung, distant := nextRung(remaining, among)
	switch {
	case m.journal:
		return "", t.name("journal", m.queue), [3]route{{}, {journal: m.queue}}
	case m.parked:
		return t.name("parked"), m.queue, [3]route{}
	case m.dead:
		return "", t.name("dead", m.queue), routes
	case m.delay != nil:
		return t.name("delay", m.delay.Name), m.queue, routes
	case distant:
		routes[2].rung = rung
		return t.rungName(routes[2].rung), m.queue, routes
	}
	return "", t.name("queue", m.queue), routes
}

// A pendingBatch is a batch of messages that wait for their confirms, or for their
// routes to be declared.
type pendingBatch struct {
	channel  *confirmChannel
	began    time.Time
	messages []pendingMessage
	errs     []error
}

type pendingMessage struct {
	routes    [3]route
	declaring *declaration // if set, a route was not ready, and the message was not written
	serial    string
	confirm   *amqp.DeferredConfirmation
}

// write publishes the messages whose routes are ready, and does not wait for confirms.
func (c *confirmChannel) write(ctx context.Context, messages []outgoing) *pendingBatch {
	b := &pendingBatch{channel: c, began: time.Now(), messages: make([]pendingMessage, len(messages)), errs: make([]error, len(messages))}
	for i, m := range messages {
		c.waitUntilUnblocked(ctx)
		exchange, key, routes := c.router.planHop(m, len(messages))
		p := &b.messages[i]
		p.routes, p.declaring = routes, c.router.startDeclaring(routes[:]...)
		if p.declaring != nil {
			continue // declaring takes time, so the hop is planned again after it
		}
		c.serial++
		m.CorrelationId = strconv.FormatUint(c.serial, 36)
		p.serial = m.CorrelationId
		p.confirm, b.errs[i] = c.ch.PublishWithDeferredConfirmWithContext(ctx, exchange, key, true, false, m.Publishing)
	}
	return b
}

// await returns an error for each message, and starts to repair the routes of those that
// could not be routed.
func (b *pendingBatch) await(ctx context.Context) []error {
	for i, p := range b.messages {
		b.errs[i] = b.awaitConfirm(ctx, p, b.errs[i])
	}
	<-b.channel.returnsNoted
	for i, p := range b.messages {
		if _, returned := b.channel.returned.LoadAndDelete(p.serial); returned {
			b.errs[i] = errUnroutable
		}
		if errors.Is(b.errs[i], errUnroutable) {
			b.channel.router.repair(b.began, p.routes[:]...)
		}
	}
	return b.errs
}

// awaitConfirm returns what became of one message. err is the error of writing it.
func (b *pendingBatch) awaitConfirm(ctx context.Context, p pendingMessage, err error) error {
	if p.declaring != nil {
		if err := p.declaring.wait(ctx); err != nil {
			return err
		}
		return errRoutePending
	}
	acked := false
	if err == nil {
		acked, err = p.confirm.WaitContext(ctx)
	}
	switch {
	case acked:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case b.channel.ch.IsClosed():
		return b.channel.whyClosed()
	case err != nil:
		return err
	}
	return errNacked
}

func (c *confirmChannel) whyClosed() error {
	<-c.ended
	switch {
	case c.cause == nil:
		return errChannelClosed
	case replyCode(c.cause) == amqp.NotFound: // an exchange is missing
		return fmt.Errorf("%w: %w", errChannelClosed, errUnroutable)
	}
	return fmt.Errorf("%w: %w", errChannelClosed, c.cause)
}
