package inbox

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tarry-go/tarry/backend"
)

func sameClaim(a, b backend.Claim) bool { return a.Token == b.Token && a.Since.Equal(b.Since) }

func TestInboxAgainstAModel(t *testing.T) {
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			b := New()
			var queued []backend.Claim
			var reported error
			for step := range uint64(500) {
				time.Sleep(time.Duration(random.IntN(3)) * time.Second)
				switch op := random.IntN(10); {
				case op < 6:
					b.Add(backend.Claim{Token: step})
					queued = append(queued, backend.Claim{Token: step, Since: time.Now()})
				case op == 6:
					reported = fmt.Errorf("step %d", step)
					b.Report(reported)
				case op == 7:
					age := time.Duration(random.IntN(10)) * time.Second
					old := slices.DeleteFunc(slices.Clone(queued), func(c backend.Claim) bool { return time.Since(c.Since) < age })
					releases := func(o backend.Outcome, c backend.Claim) bool {
						return o.Action == backend.Release && sameClaim(o.Claim, c)
					}
					if got := b.Evict(age); !slices.EqualFunc(got, old, releases) {
						t.Fatalf("seed %d, step %d: Evict gave %v, want releases of %v", seed, step, got, old)
					}
					queued = queued[len(old):]
				default:
					limit := 1 + random.IntN(4)
					want := queued[:min(limit, len(queued))]
					if len(want) == 0 && reported == nil {
						reported = context.DeadlineExceeded
					}
					ctx, cancel := context.WithTimeout(t.Context(), time.Second)
					got, err := b.Fetch(ctx, limit)
					cancel()
					if !slices.EqualFunc(got, want, sameClaim) || !errors.Is(err, reported) {
						t.Fatalf("seed %d, step %d: Fetch gave %v, %v; want %v, %v", seed, step, got, err, want, reported)
					}
					_ = append(got, backend.Claim{}) // must not reach the claims that wait
					queued, reported = queued[len(want):], nil
				}
			}
		})
	}
}

// A wake-up that was missed would leave the bubble deadlocked.
func TestFetchWakesForEveryClaimAndReport(t *testing.T) {
	const writers, each = 4, 100
	synctest.Test(t, func(t *testing.T) {
		b := New()
		var writing sync.WaitGroup
		defer writing.Wait()
		for range writers {
			writing.Go(func() {
				for range each {
					time.Sleep(time.Second)
					b.Add(backend.Claim{})
				}
			})
		}
		for fetched := 0; fetched < writers*each; {
			claims, err := b.Fetch(t.Context(), 3)
			if err != nil || len(claims) == 0 || time.Since(claims[0].Since) != 0 {
				t.Fatalf("got %v, %v at %v; want claims as they arrive", claims, err, time.Now())
			}
			fetched += len(claims)
		}
		fault := errors.New("the connection broke")
		time.AfterFunc(time.Second, func() { b.Report(fault) })
		if _, err := b.Fetch(t.Context(), 1); !errors.Is(err, fault) {
			t.Errorf("got %v, want %v", err, fault)
		}
	})
}

func TestAwaitRoomCountsWhatTheWorkerAndTheInboxHave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New()
		var due atomic.Int64
		load := func() backend.Load { return backend.Load{Due: int(due.Load()), Capacity: 3} }
		expect := func(want int, wantErr error) {
			t.Helper()
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			if got, err := b.AwaitRoom(ctx, load); got != want || !errors.Is(err, wantErr) {
				t.Fatalf("got %d, %v; want %d, %v", got, err, want, wantErr)
			}
		}
		due.Store(1)
		expect(2, nil)
		b.Add(backend.Claim{})
		expect(1, nil)
		b.Add(backend.Claim{})
		expect(0, context.DeadlineExceeded)
		time.AfterFunc(time.Second, func() { due.Store(0) })
		expect(1, nil)
	})
}
