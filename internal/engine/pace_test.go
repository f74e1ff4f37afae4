package engine

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/inbox"
	"github.com/tarry-go/tarry/internal/retry"
)

// A prefetcher is a backend and its one consumer, which a test fills by hand.
type prefetcher struct {
	backend.Writer
	*inbox.Inbox
	load     func() backend.Load
	released atomic.Int64
}

func (p *prefetcher) Info() backend.Info { return backend.Info{Lead: time.Second, Prefetches: true} }
func (p *prefetcher) Close() error       { return nil }

func (p *prefetcher) Consume(ctx context.Context, _ string) (backend.Consumer, error) {
	p.load = backend.LoadOf(ctx)
	return p, nil
}

func (p *prefetcher) Settle(_ context.Context, outcomes []backend.Outcome) []error {
	for _, o := range outcomes {
		if o.Action == backend.Release {
			p.released.Add(1)
		}
	}
	return nil
}

// push adds tasks whose handlers take as long as their ID says.
func (p *prefetcher) push(n int, delay time.Duration, takes string) {
	for range n {
		p.Add(backend.Claim{Record: backend.Record{ID: takes, At: time.Now().Add(delay), Attempt: 1}})
	}
}

func TestAWorkerKeepsWhatItCanSoonStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &prefetcher{Inbox: inbox.New()}
		e := New(p, slog.New(slog.DiscardHandler))
		defer e.Close()
		go func() {
			_ = e.Run(t.Context(), "q", func(ctx context.Context, r backend.Record) error {
				takes, _ := time.ParseDuration(r.ID)
				return retry.Sleep(ctx, takes)
			}, Policy{Concurrency: 4, MaxAttempts: 1, Timeout: time.Hour, Grace: time.Hour})
		}()
		expect := func(when string, after time.Duration, want backend.Load, released int64) {
			t.Helper()
			time.Sleep(after)
			synctest.Wait()
			if got, gotReleased := p.load(), p.released.Swap(0); got != want || gotReleased != released {
				t.Fatalf("%s: the load is %+v and %d were released, want %+v and %d", when, got, gotReleased, want, released)
			}
		}
		expect("before any handler has ended", 0, backend.Load{Capacity: 4}, 0)

		p.push(40, time.Second, "100ms")
		expect("with tasks that are not yet due", time.Second/2, backend.Load{Capacity: 4}, 0)
		expect("as they run", time.Second, backend.Load{Due: 20, Capacity: 24}, 0)
		expect("after them", time.Minute, backend.Load{Capacity: 24}, 0)

		p.push(3, 0, "1m")
		expect("with one handler left", 10*time.Second, backend.Load{Due: 3, Capacity: 9}, 0)
		p.push(100, 0, "1m")
		expect("before the wait is over", surplusWait-time.Millisecond, backend.Load{Due: 103, Capacity: 4}, 0)
		expect("with no handler left", surplusWait/4, backend.Load{Due: 4, Capacity: 4}, 99)
	})
}
