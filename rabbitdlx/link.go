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
)

var (
	errUnroutable = errors.New("the broker had no queue for the task")
	errLinkClosed = errors.New("the connection closed before the broker confirmed the task")
	errRefused    = errors.New("the broker refused the task; a queue may be at its length limit")
)

// A route is a part of the topology that a letter needs: a task's queue, with or
// without a named delay before it, or a rung. The zero route is what all share.
type route struct {
	queue string
	delay *DelayConfig
	rung  time.Duration
}

func (l letter) destination() route { return route{queue: l.queue, delay: l.delay} }

// A link is a connection for publishing, with confirms.
type link struct {
	topology
	conn *amqp.Connection
	ch   *amqp.Channel

	// Guarded by the publisher's turn.
	declared map[route]bool
	serial   uint64

	doubted   atomic.Bool   // a message came back, so something declared is gone
	returned  sync.Map      // the serials of such messages
	collected chan struct{} // yields between returns
}

func newLink(ctx context.Context, dial Dialer, t topology) (*link, error) {
	conn, err := dial(ctx)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { hangUp(conn) })()
	ch, err := conn.Channel()
	if err == nil {
		err = ch.Confirm(false)
	}
	if err != nil {
		hangUp(conn)
		return nil, err
	}
	l := &link{topology: t, conn: conn, ch: ch, declared: map[route]bool{}, collected: make(chan struct{})}
	go l.collect(ch.NotifyReturn(make(chan amqp.Return)))
	return l, nil
}

// collect notes the messages that could not be routed. The broker confirms those
// too, but returns them first. With no buffer between, whoever has a confirm and
// then receives from collected sees the return noted.
func (l *link) collect(returns <-chan amqp.Return) {
	defer close(l.collected)
	for {
		select {
		case message, open := <-returns:
			if !open {
				return
			}
			l.returned.Store(message.CorrelationId, nil)
			l.doubted.Store(true)
		case l.collected <- struct{}{}:
		}
	}
}

func (l *link) ensure(r route) error {
	if l.declared[r] {
		return nil
	}
	err := l.declare(l.conn, func(d *declarer) {
		if !l.declared[route{}] {
			d.base()
		}
		if r.rung > 0 {
			d.rung(r.rung)
		}
		if r.queue != "" {
			d.destination(r.queue)
		}
		if r.delay != nil {
			d.namedDelay(*r.delay)
		}
	})
	if err == nil {
		l.declared[r], l.declared[route{}] = true, true
	}
	return err
}

func (l *link) redeclare(routes map[route]bool) error {
	delete(l.declared, route{})
	for r := range routes {
		delete(l.declared, r)
	}
	var errs []error
	for r := range routes {
		errs = append(errs, l.ensure(r))
	}
	return errors.Join(errs...)
}

// address declares a letter's whole route, and returns where it starts.
func (l *link) address(m letter) (exchange, key string, err error) {
	switch err := l.ensure(m.destination()); {
	case err != nil:
		return "", "", err
	case m.dead:
		return "", l.name("dead", m.queue), nil
	case m.delay != nil:
		return l.name("delay", m.delay.Name), m.queue, nil
	}
	for {
		rung, ok := rungs.Next(time.Until(m.due))
		if !ok {
			return "", l.name("queue", m.queue), nil
		}
		r := route{rung: rungs.Rungs[rung]}
		if l.declared[r] {
			return l.rungName(r.rung), m.queue, nil
		}
		// Declaring takes time, so the hop is planned again after it.
		if err := l.ensure(r); err != nil {
			return "", "", err
		}
	}
}

// A flight is a batch of letters that wait for their confirms.
type flight struct {
	link     *link
	serials  []string
	confirms []*amqp.DeferredConfirmation
	errs     []error
}

func (l *link) write(ctx context.Context, letters []letter) *flight {
	if l.doubted.Swap(false) {
		clear(l.declared)
	}
	n := len(letters)
	f := &flight{link: l, serials: make([]string, n), confirms: make([]*amqp.DeferredConfirmation, n), errs: make([]error, n)}
	for i, m := range letters {
		exchange, key, err := l.address(m)
		if f.errs[i] = err; err != nil {
			continue
		}
		l.serial++
		m.CorrelationId = strconv.FormatUint(l.serial, 36)
		f.serials[i] = m.CorrelationId
		f.confirms[i], err = l.ch.PublishWithDeferredConfirmWithContext(ctx, exchange, key, true, false, m.Publishing)
		if f.errs[i] = err; err != nil && l.ch.IsClosed() {
			f.errs[i] = fmt.Errorf("%w: %w", errLinkClosed, err)
		}
	}
	return f
}

func (f *flight) await(ctx context.Context) []error {
	for i, confirm := range f.confirms {
		if f.errs[i] != nil {
			continue
		}
		switch acked, err := confirm.WaitContext(ctx); {
		case err != nil || acked:
			f.errs[i] = err
		case f.link.ch.IsClosed():
			f.errs[i] = errLinkClosed
		default:
			f.errs[i] = errRefused
		}
	}
	<-f.link.collected
	for i, serial := range f.serials {
		if _, returned := f.link.returned.LoadAndDelete(serial); returned {
			f.errs[i] = errUnroutable
		}
	}
	return f.errs
}
