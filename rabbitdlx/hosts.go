package rabbitdlx

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"time"
)

// headStart is how long a host has to answer before the next is tried beside it.
const headStart = 200 * time.Millisecond

// hosts are the addresses of a cluster's nodes, of which any one will do.
type hosts struct {
	addresses []string
	favourite atomic.Int64 // the last to have answered
}

func newHosts(addresses []string) *hosts {
	h := &hosts{addresses: addresses}
	h.favourite.Store(rand.Int64N(int64(len(addresses)))) // so that processes spread out
	return h
}

// firstAnswer returns the result of the first call to succeed, and passes that of
// any later one to discard. A call must return when its context ends.
func firstAnswer[T any](ctx context.Context, h *hosts, call func(context.Context, string) (T, error), discard func(T)) (T, error) {
	type answer struct {
		host  int
		value T
		err   error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers, decided := make(chan answer), make(chan struct{})
	defer close(decided)
	try := func(host int) {
		value, err := call(ctx, h.addresses[host])
		select {
		case answers <- answer{host, value, err}:
		case <-decided:
			if err == nil {
				discard(value)
			}
		}
	}

	var errs []error
	first, count := int(h.favourite.Load()), len(h.addresses)
	for started := 0; len(errs) < count; {
		var next <-chan time.Time
		if started < count {
			go try((first + started) % count)
			started, next = started+1, time.After(headStart)
		}
		select {
		case <-next:
		case a := <-answers:
			if a.err == nil {
				h.favourite.Store(int64(a.host))
				return a.value, nil
			}
			errs = append(errs, a.err)
		}
	}
	var none T
	return none, errors.Join(errs...)
}
