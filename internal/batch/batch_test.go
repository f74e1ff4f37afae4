package batch

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// A call is one flush, timed from the start of the test.
type call struct {
	at    time.Duration
	items string
}

// expectedCalls models a queue whose item i comes at arrivals[i], and whose flush
// takes cost[its first item]: a call begins when something waits, and the last
// call has ended or stalled.
func expectedCalls(arrivals, cost []time.Duration, limit int) (calls []call) {
	var free time.Duration
	for next := 0; next < len(arrivals); {
		at, first := max(free, arrivals[next]), next
		var items []int
		for ; next < len(arrivals) && arrivals[next] <= at && len(items) < limit; next++ {
			items = append(items, next)
		}
		calls = append(calls, call{at, fmt.Sprint(items)})
		free = at + min(cost[first], stall)
	}
	return calls
}

func TestQueueAgainstAModel(t *testing.T) {
	for seed := range uint64(50) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			limit := 1 + random.IntN(12)
			// Times in nanoseconds, so that no two events coincide.
			within := func(d time.Duration) time.Duration { return 1 + time.Duration(random.Int64N(int64(d))) }
			arrivals, cost := make([]time.Duration, 100), make([]time.Duration, 100)
			for i := range arrivals {
				arrivals[i], cost[i] = within(4*time.Second), within(stall/2)
				if random.IntN(8) == 0 {
					cost[i] += 4 * stall
				}
			}
			slices.Sort(arrivals)

			start := time.Now()
			var mu sync.Mutex
			var calls []call
			var lastEnd time.Duration
			q := New(func(waiting []int) int { return min(len(waiting), limit) }, func(items []int) {
				mu.Lock()
				calls = append(calls, call{time.Since(start), fmt.Sprint(items)})
				lastEnd = max(lastEnd, time.Since(start)+cost[items[0]])
				mu.Unlock()
				_ = append(items, -1) // must not reach the items that wait
				time.Sleep(cost[items[0]])
			})
			for i, at := range arrivals {
				time.Sleep(at - time.Since(start))
				q.Add(i)
			}
			q.Wait()
			if want := expectedCalls(arrivals, cost, limit); !slices.Equal(calls, want) {
				t.Fatalf("seed %d:\n got %v\nwant %v", seed, calls, want)
			}
			if waited := time.Since(start); waited != lastEnd {
				t.Fatalf("seed %d: Wait returned at %v, and the last flush ended at %v", seed, waited, lastEnd)
			}
		})
	}
}

func TestConcurrentCallersAreEachFlushedOnce(t *testing.T) {
	const callers, rounds = 20, 50
	synctest.Test(t, func(t *testing.T) {
		q := New(func(waiting []chan struct{}) int { return len(waiting) }, func(items []chan struct{}) {
			time.Sleep(time.Millisecond)
			for _, answered := range items {
				close(answered) // panics the second time
			}
		})
		start := time.Now()
		var calling sync.WaitGroup
		for range callers {
			calling.Go(func() {
				for range rounds {
					answered := make(chan struct{})
					q.Add(answered)
					<-answered
				}
			})
		}
		calling.Wait()
		q.Wait()
		// At worst a caller waits out the call in flight, and goes with the next.
		if took, most := time.Since(start), 2*rounds*time.Millisecond; took > most {
			t.Errorf("the callers took %v, want at most %v", took, most)
		}
	})
}

func TestSplitSendsGroupsAtOnceAndKeepsErrorsInPlace(t *testing.T) {
	for seed := range uint64(50) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			items, keys := random.Perm(1+random.IntN(40)), 1+random.IntN(5)
			key := func(item int) int { return item % keys }
			// The group of key 0 answers with a bare nil.
			faults := make([]error, len(items))
			for item := range faults {
				if key(item) != 0 && random.IntN(2) == 0 {
					faults[item] = fmt.Errorf("item %d", item)
				}
			}
			start := time.Now()
			errs := Split(items, key, func(k int, group []int) (errs []error) {
				time.Sleep(time.Second)
				if want := slices.DeleteFunc(slices.Clone(items), func(item int) bool { return key(item) != k }); !slices.Equal(group, want) {
					t.Errorf("seed %d: key %d got %v, want %v", seed, k, group, want)
				}
				for _, item := range group {
					if k != 0 {
						errs = append(errs, faults[item])
					}
				}
				return errs
			})
			if took := time.Since(start); took != time.Second {
				t.Errorf("seed %d: groups of 1s each took %v", seed, took)
			}
			for i, item := range items {
				if !errors.Is(errs[i], faults[item]) {
					t.Errorf("seed %d: item %d got %v, want %v", seed, item, errs[i], faults[item])
				}
			}
		})
	}
}

func TestSendSomeReplacesOnlyTheErrorsOfItsItems(t *testing.T) {
	old, fresh := errors.New("old"), errors.New("fresh")
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		items := random.Perm(random.IntN(12))
		chosen := func(item int) bool { return item%3 != int(seed%4) }
		fails := func(item int) bool { return seed%5 > 0 && item%2 == 0 }
		indexes := Indexes(items, chosen)
		random.Shuffle(len(indexes), func(i, j int) { indexes[i], indexes[j] = indexes[j], indexes[i] })
		errs := slices.Repeat([]error{old}, len(items))
		SendSome(items, errs, indexes, func(some []int) []error {
			if !slices.ContainsFunc(some, fails) {
				return nil
			}
			results := make([]error, len(some))
			for _, i := range Indexes(some, fails) {
				results[i] = fresh
			}
			return results
		})
		for i, item := range items {
			var want error
			if !chosen(item) {
				want = old
			} else if fails(item) {
				want = fresh
			}
			if !errors.Is(errs[i], want) {
				t.Errorf("seed %d: item %d has the error %v, want %v", seed, item, errs[i], want)
			}
		}
	}
}

func TestAFlushThatMakesWayHoldsBackNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const first, second = 10 * time.Millisecond, 100 * time.Millisecond
		start, calls := time.Now(), make(chan call, 3)
		q := NewOverlapping(func([]int) int { return 1 }, func(items []int, makeWay func()) {
			calls <- call{time.Since(start), fmt.Sprint(items)}
			time.Sleep(first)
			ctx := WithMakeWay(t.Context(), makeWay)
			MakeWay(ctx)
			MakeWay(ctx) // as when a batch has two queues
			time.Sleep(second)
		})
		for i := range cap(calls) {
			q.Add(i)
		}
		q.Wait()
		if took := time.Since(start); took != 3*first+second {
			t.Errorf("Wait returned after %v, want %v", took, 3*first+second)
		}
		for _, want := range []call{{0, "[0]"}, {first, "[1]"}, {2 * first, "[2]"}} {
			if got := <-calls; got != want {
				t.Errorf("got the call %v, want %v", got, want)
			}
		}
	})
}
