package tarry_test

import (
	"context"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/backend/memory"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A rigged backend is the memory backend with hooks around its calls.
type rigged struct {
	backend.Backend
	info    backend.Info
	put     func(context.Context, []backend.Record) error
	consume func() error
	claim   func(*backend.Claim)
	settle  func(backend.Outcome) error
	// settleBatch can fail a whole call.
	settleBatch func(context.Context, []backend.Outcome) error

	mu      sync.Mutex
	settled []backend.Outcome
}

func newRigged() *rigged {
	b := memory.New()
	return &rigged{Backend: b, info: b.Info()}
}

func (r *rigged) Info() backend.Info { return r.info }

func (r *rigged) Put(ctx context.Context, records []backend.Record) []error {
	if r.put != nil {
		if err := r.put(ctx, records); err != nil {
			return backend.FailAll(len(records), err)
		}
	}
	return r.Backend.Put(ctx, records)
}

func (r *rigged) Consume(ctx context.Context, queue string) (backend.Consumer, error) {
	if r.consume != nil {
		if err := r.consume(); err != nil {
			return nil, err
		}
	}
	c, err := r.Backend.Consume(ctx, queue)
	return riggedConsumer{c, r}, err
}

// outcomes returns those with the given action that reached the store.
func (r *rigged) outcomes(action backend.Action) (found []backend.Outcome) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, o := range r.settled {
		if o.Action == action {
			found = append(found, o)
		}
	}
	return found
}

type riggedConsumer struct {
	backend.Consumer
	r *rigged
}

func (c riggedConsumer) Fetch(ctx context.Context, limit int) ([]backend.Claim, error) {
	claims, err := c.Consumer.Fetch(ctx, limit)
	for i := range claims {
		if c.r.claim != nil {
			c.r.claim(&claims[i])
		}
	}
	return claims, err
}

func (c riggedConsumer) Settle(ctx context.Context, outcomes []backend.Outcome) []error {
	if c.r.settleBatch != nil {
		if err := c.r.settleBatch(ctx, outcomes); err != nil {
			return backend.FailAll(len(outcomes), err)
		}
	}
	c.r.mu.Lock()
	defer c.r.mu.Unlock()
	errs := make([]error, len(outcomes))
	for i, o := range outcomes {
		if c.r.settle != nil {
			errs[i] = c.r.settle(o)
		}
		if errs[i] == nil {
			c.r.settled = append(c.r.settled, o)
			c.Consumer.Settle(ctx, []backend.Outcome{o})
		}
	}
	return errs
}
