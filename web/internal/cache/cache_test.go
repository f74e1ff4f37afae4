package cache

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/retry"
)

// counter returns a cache whose value is the number of its reads, each of which takes a time.
func counter(t *testing.T, takes time.Duration) (*Cache[int, int64], *atomic.Int64) {
	g, reads := NewGroup(9), new(atomic.Int64)
	t.Cleanup(g.Close)
	return New(g, func(ctx context.Context, _ int) (int64, error) { return reads.Add(1), retry.Sleep(ctx, takes) }), reads
}

func within(t *testing.T, c *Cache[int, int64], patience time.Duration) (r Result[int64], waited time.Duration) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	began := time.Now()
	return c.Get(ctx, 0), time.Since(began)
}

func TestASlowReadGoesOnWithoutItsViewerAndThenRests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, reads := counter(t, 2*time.Second)
		if r, waited := within(t, c, time.Second); r.Ready() || waited != time.Second {
			t.Errorf("got %+v after %v, want nothing after 1s", r, waited)
		}
		time.Sleep(2 * time.Second)
		for range 100 {
			if r, waited := within(t, c, time.Second); r.Value == 0 || waited > 0 {
				t.Fatalf("got %+v after %v, want the last value at once", r, waited)
			}
			time.Sleep(time.Second)
		}
		if n := reads.Load(); n != 5 {
			t.Errorf("there were %d reads in 100 s, want 5, which is a tenth of the time", n)
		}
	})
}

func TestNothingFromBeforeAnExpiryIsShown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := counter(t, time.Second)
		time.AfterFunc(time.Second/2, c.group.Expire)
		if r, waited := within(t, c, time.Minute); r.Value != 2 || r.Err != nil || waited != 3*time.Second/2 {
			t.Errorf("got %+v after %v, want a second read, begun at the expiry", r, waited)
		}
		c.group.Expire()
		if r, _ := within(t, c, time.Millisecond); r.Ready() {
			t.Errorf("got %+v, want nothing", r)
		}
	})
}

func TestEntriesAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := counter(t, 0)
		for key := range 2 * maxEntries {
			c.Get(t.Context(), key)
		}
		if len(c.entries) > maxEntries+1 {
			t.Errorf("%d entries are kept", len(c.entries))
		}
		time.Sleep(maxIdle + time.Second)
		c.Get(t.Context(), 0)
		if len(c.entries) != 1 {
			t.Errorf("%d entries are kept, want only the one in use", len(c.entries))
		}
	})
}

func TestCloseAnswersThoseWhoWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := counter(t, time.Minute)
		time.AfterFunc(time.Second, c.group.Close)
		if r, waited := within(t, c, time.Hour); !errors.Is(r.Err, backend.ErrClosed) || waited != time.Second {
			t.Errorf("got %+v after %v, want ErrClosed after 1s", r, waited)
		}
	})
}
