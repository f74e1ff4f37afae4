package rabbitdlx

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/retry"
)

// A publisher sends letters over a link, which it replaces when that breaks.
type publisher struct {
	topology
	dial Dialer

	// turn is held while dialling, declaring or writing. The client cannot give
	// those up, so callers wait here instead, where their contexts work.
	turn   chan struct{}
	routes map[route]bool // guarded by turn; the destinations and delays in use

	mu     sync.Mutex
	link   *link
	closed bool
}

func newPublisher(dial Dialer, t topology) *publisher {
	return &publisher{topology: t, dial: dial, turn: make(chan struct{}, 1), routes: map[route]bool{}}
}

// resend paces the tries of a letter. A quorum queue refuses messages while it
// elects a leader, as it does just after another process has declared it.
var resend = retry.Backoff{First: 10 * time.Millisecond, Limit: time.Second}

const maxTries = 8

// send returns once the broker has confirmed each letter, or will not.
func (p *publisher) send(ctx context.Context, letters []letter) []error {
	errs := p.try(ctx, letters)
	faults := make([]error, len(letters)) // of tries that may have stored them all the same
	for failures := 1; failures < maxTries; failures++ {
		var again []letter
		var places []int
		for i, err := range errs {
			// After the first two, the next try declares the route anew.
			if errors.Is(err, errUnroutable) || errors.Is(err, errLinkClosed) && failures == 1 || errors.Is(err, errRefused) {
				again, places = append(again, letters[i]), append(places, i)
			}
			if errors.Is(err, errLinkClosed) || errors.Is(err, errRefused) {
				faults[i] = err
			}
		}
		if len(again) == 0 || resend.Wait(ctx, failures) != nil {
			break
		}
		for i, err := range p.try(ctx, again) {
			errs[places[i]] = err
		}
	}
	for i, err := range errs {
		if faults[i] != nil && errors.Is(err, backend.ErrInvalid) { // which would say that it was not stored
			err = faults[i]
		}
		errs[i] = describe("publish", err)
	}
	return errs
}

func (p *publisher) try(ctx context.Context, letters []letter) []error {
	sent, err := onLink(ctx, p, func(l *link) (*flight, error) {
		for _, letter := range letters {
			p.routes[letter.destination()] = true
		}
		return l.write(ctx, letters), nil
	})
	if err != nil {
		return backend.FailAll(len(letters), err)
	}
	return sent.await(ctx)
}

// check declares again every route that is in use, and any more that are given.
func (p *publisher) check(ctx context.Context, more ...route) error {
	_, err := onLink(ctx, p, func(l *link) (struct{}, error) {
		var errs []error
		for _, r := range more {
			p.routes[r] = true
			errs = append(errs, l.ensure(r))
		}
		if len(more) == 0 {
			errs = append(errs, l.redeclare(p.routes))
		}
		return struct{}{}, errors.Join(errs...)
	})
	return err
}

// forget stops declaring the routes to a queue, until a letter needs them again.
func (p *publisher) forget(ctx context.Context, queue string) error {
	_, err := onLink(ctx, p, func(l *link) (struct{}, error) {
		leadsThere := func(r route, _ bool) bool { return r.queue == queue }
		maps.DeleteFunc(p.routes, leadsThere)
		maps.DeleteFunc(l.declared, leadsThere)
		return struct{}{}, nil
	})
	return err
}

// onLink gives f its turn on a working link.
func onLink[T any](ctx context.Context, p *publisher, f func(*link) (T, error)) (zero T, err error) {
	select {
	case p.turn <- struct{}{}:
	case <-ctx.Done():
		return zero, ctx.Err()
	}
	done := make(chan struct{})
	var result T
	var failure error
	go func() {
		defer close(done)
		defer func() { <-p.turn }()
		var l *link
		if l, failure = p.connect(ctx); failure == nil {
			result, failure = f(l)
		}
	}()
	select {
	case <-done:
		return result, failure
	case <-ctx.Done():
		return zero, ctx.Err()
	}
}

func (p *publisher) connect(ctx context.Context) (*link, error) {
	p.mu.Lock()
	l := p.link
	p.mu.Unlock()
	if l != nil && !l.ch.IsClosed() {
		return l, nil
	}
	if l != nil {
		hangUp(l.conn)
	}
	ctx, cancel := context.WithTimeout(ctx, retry.CallTimeout)
	defer cancel()
	l, err := newLink(ctx, p.dial, p.topology)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		hangUp(l.conn)
		return nil, backend.ErrClosed
	}
	p.link = l
	return l, nil
}

func (p *publisher) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed = true; p.link != nil {
		hangUp(p.link.conn)
	}
}
