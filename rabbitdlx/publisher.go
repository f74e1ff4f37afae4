package rabbitdlx

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/batch"
	"github.com/tarry-go/tarry/internal/retry"
)

// A publisher sends all of a process's messages over one connection, which it replaces
// when that breaks. Tasks share one confirmChannel, and each journal has its own.
type publisher struct {
	router *router
	conn   *sharedConn

	// lock is held while dialling or writing. The client cannot cancel those calls, so
	// callers wait here instead, where their contexts work.
	lock     chan struct{}
	channel  *confirmChannel            // guarded by lock
	journals map[string]*confirmChannel // by queue, on channel's connection; guarded by lock

	latest atomic.Pointer[confirmChannel] // channel, for those who only look
}

func newPublisher(dial Dialer, router *router) *publisher {
	return &publisher{router: router, conn: newSharedConn(dial), lock: make(chan struct{}, 1)}
}

// resendPace paces the tries of a message. A quorum queue refuses messages while it
// elects a leader, as it does just after another process has declared it.
var resendPace = retry.Backoff{First: 10 * time.Millisecond, Limit: time.Second}

const maxTries = 8

// send returns once the broker has confirmed each message, or will not. An entry of a
// journal is sent alone.
func (p *publisher) send(ctx context.Context, messages []outgoing) []error {
	errs := make([]error, len(messages))
	// A try that was nacked or cut off may have stored its message all the same.
	uncertain := make([]error, len(messages))
	pending := batch.Indexes(messages, func(outgoing) bool { return true })
	for failures := 0; len(pending) > 0; {
		batch.SendSome(messages, errs, pending, func(some []outgoing) []error { return p.try(ctx, some) })
		var next []int
		failed := false
		for _, i := range pending {
			err := errs[i]
			closed, nacked := errors.Is(err, errChannelClosed), errors.Is(err, errNacked)
			if closed || nacked {
				uncertain[i] = err
			}
			switch {
			case nacked, errors.Is(err, errUnroutable), closed && failures == 0:
				next, failed = append(next, i), true
			case errors.Is(err, errRoutePending): // it was never written, so this is no failure
				next = append(next, i)
			}
		}
		pending = next
		if failed {
			failures++
			if failures == maxTries || resendPace.Wait(ctx, failures) != nil {
				break
			}
		}
	}
	for i, err := range errs {
		if uncertain[i] != nil && errors.Is(err, backend.ErrInvalid) { // ErrInvalid would promise that it was not stored
			err = uncertain[i]
		}
		errs[i] = describe("publish", err)
	}
	return errs
}

func (p *publisher) try(ctx context.Context, messages []outgoing) []error {
	written, err := p.write(ctx, messages)
	if err != nil {
		return backend.FailAll(len(messages), err)
	}
	return written.await(ctx)
}

// write takes the lock, connects if need be, and publishes without waiting for confirms.
func (p *publisher) write(ctx context.Context, messages []outgoing) (*pendingBatch, error) {
	select {
	case p.lock <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	done := make(chan struct{})
	var written *pendingBatch
	var err error
	go func() {
		defer close(done)
		defer func() { <-p.lock }()
		err = p.connect(ctx)
		channel := p.channel
		if err == nil && len(messages) == 1 && messages[0].journal {
			channel, err = p.journalChannel(ctx, messages[0].queue)
		}
		if err == nil {
			written = channel.write(ctx, messages)
		}
	}()
	select {
	case <-done:
		return written, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (p *publisher) connect(ctx context.Context) error {
	if p.channel != nil {
		if !p.channel.ch.IsClosed() {
			return nil
		}
		closeConn(p.channel.conn)
	}
	conn, err := p.conn.get(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, retry.CallTimeout)
	defer cancel()
	return closingOnCancel(ctx, conn, func() (err error) {
		p.channel, err = newConfirmChannel(conn, watchAlarms(conn), p.router)
		p.journals = map[string]*confirmChannel{}
		p.latest.Store(p.channel)
		return err
	})
}

// journalChannel returns a channel whose every message has gone to one stream.
//
// When a stream changes its leader, RabbitMQ 3.10 resends what was in flight under the
// channel's count of messages, in place of the stream's. If that is higher, the stream takes
// the messages that follow for repeats: it confirms them, and drops them.
func (p *publisher) journalChannel(ctx context.Context, queue string) (*confirmChannel, error) {
	old := p.journals[queue]
	if old != nil && !old.ch.IsClosed() && !old.hasReturned.Load() {
		return old, nil
	}
	p.channel.waitUntilUnblocked(ctx)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if old != nil {
		_ = old.ch.Close() // what it has in flight is sent again
	}
	channel, err := newConfirmChannel(p.channel.conn, p.channel.alarm, p.router)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errChannelClosed, err)
	}
	p.journals[queue] = channel
	return channel, nil
}

// isBlocked reports whether the broker has said that it has a resource alarm.
func (p *publisher) isBlocked() bool {
	c := p.latest.Load()
	return c != nil && c.alarm.unblocked.Load() != nil && !c.ch.IsClosed()
}
