package redisexpiry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

// A scenario is a queue with tasks in every state, and a step for each way in which
// a script can move one. A test makes the server refuse steps, and then lets it
// recover. Whichever were refused, the queue must end the same.
type scenario struct {
	t       *testing.T
	admin   redis.Cmdable
	prefix  string
	backend backend.Backend
	steps   map[string]func() error
}

func newScenario(t *testing.T, admin redis.Cmdable, url, namespace, queue string) *scenario {
	url = tarrytest.With(url, "lease=1h")
	b, c := openBackend(t, url), tarrytest.Consume(t, url, queue)
	now, later := time.Now(), time.Now().Add(time.Hour)
	put := func(id string, at time.Time, ifExists backend.IfExists) error {
		return cmp.Or(b.Put(t.Context(), []backend.Record{{Queue: queue, ID: id, At: at, FirstAt: at, Attempt: 1, IfExists: ifExists}})...)
	}
	declare := func(at time.Time) error {
		return cmp.Or(b.Put(t.Context(), []backend.Record{{Queue: queue, ID: "series", At: at, FirstAt: at, Attempt: 1, Repeat: "@daily", Start: at}})...)
	}
	claims := map[string]backend.Claim{}
	settle := func(actions map[string]backend.Action) func() error {
		return func() error {
			var outcomes []backend.Outcome
			for id, action := range actions {
				o := backend.Outcome{Claim: claims[id], Action: action, OnStale: func() { t.Errorf("%s was reported as stale", id) }}
				o.At = later
				if action == backend.Retry {
					o.Attempt, o.Reason = o.Attempt+1, "declined"
				}
				outcomes = append(outcomes, o)
			}
			return cmp.Or(c.Settle(t.Context(), outcomes)...)
		}
	}

	running := []string{"done", "retry", "dead", "release", "extend", "done2", "retry2", "dead2", "replaced", "stopped", "lapsed", "buried"}
	for _, id := range running {
		tarrytest.Must(t, put(id, now, backend.Replace))
	}
	tarrytest.Must(t, declare(now))
	for _, claim := range tarrytest.Fetch(t, c, len(running)+1) {
		claims[claim.ID] = claim
	}
	s := &scenario{t: t, admin: admin, prefix: queuePrefix(namespace, queue), backend: b}
	tarrytest.Must(t, errors.Join(
		settle(map[string]backend.Action{"buried": backend.Dead})(),
		put("due", now, backend.Replace), put("later", later, backend.Replace), put("cancelled", later, backend.Replace),
		put("moved", later, backend.Replace),
		admin.ZAdd(t.Context(), s.prefix+"leases", redis.Z{Member: "lapsed", Score: 1}).Err(),
	))
	s.steps = map[string]func() error{
		"put":     func() error { return put("put", later, backend.Replace) },
		"keep":    func() error { return put("keep", later, backend.Keep) },
		"replace": func() error { return put("replaced", later, backend.Replace) },
		"cancel":  func() error { return b.Cancel(t.Context(), queue, "cancelled") },
		"declare": func() error { return declare(later) },
		"move": func() error {
			return b.(backend.Rescheduler).Reschedule(t.Context(), queue, "moved", later.Add(time.Hour))
		},
		"resume": func() error { return b.(backend.Pauser).SetPaused(t.Context(), queue, false) },
		"book": func() error {
			_, _, err := b.(backend.Limiter).Book(t.Context(), queue, backend.Booking{From: now, Slots: 1, Interval: time.Second})
			return err
		},
		"stop": func() error {
			err := b.Cancel(t.Context(), queue, "stopped")
			if errors.Is(err, backend.ErrRunning) {
				return nil
			}
			return cmp.Or(err, errors.New("a running task was cancelled as pending"))
		},
		"done":    settle(map[string]backend.Action{"done": backend.Done}),
		"retry":   settle(map[string]backend.Action{"retry": backend.Retry}),
		"dead":    settle(map[string]backend.Action{"dead": backend.Dead}),
		"release": settle(map[string]backend.Action{"release": backend.Release}),
		"extend":  settle(map[string]backend.Action{"extend": backend.Extend}),
		"mixed":   settle(map[string]backend.Action{"done2": backend.Done, "retry2": backend.Retry, "dead2": backend.Dead}),
		"claim": func() error {
			ctx, cancel := context.WithTimeout(t.Context(), tarrytest.Patience)
			defer cancel()
			taken, err := c.Fetch(ctx, 10)
			if err == nil && len(taken) != 2 {
				return fmt.Errorf("claimed %d tasks, want 2", len(taken))
			}
			return err
		},
	}
	return s
}

// attempt takes every step, and returns the errors of those that failed.
func (s *scenario) attempt() map[string]error {
	var mu sync.Mutex
	var stepping sync.WaitGroup
	failed := map[string]error{}
	for name, step := range s.steps {
		stepping.Go(func() {
			if err := step(); err != nil {
				mu.Lock()
				defer mu.Unlock()
				failed[name] = err
			}
		})
	}
	stepping.Wait()
	return failed
}

// finish repeats the steps that failed, on a server that has recovered.
func (s *scenario) finish(failed map[string]error) {
	t := s.t
	before := s.tasks()
	for step, id := range map[string]string{"put": "put", "keep": "keep"} {
		if failed[step] != nil && before[id] != "" {
			t.Errorf("%s was stored, though the answer was: %v", id, failed[step])
		}
	}
	for name := range failed {
		if err := s.steps[name](); err != nil {
			t.Errorf("%s, once more: %v", name, err)
		}
	}
	want := map[string]string{
		"put": "pending 1", "keep": "pending 1", "replaced": "pending 1", "later": "pending 1", "release": "pending 1",
		"retry": "pending 2", "retry2": "pending 2", "extend": "running 1", "due": "running 1", "lapsed": "running 2",
		"dead": "dead", "dead2": "dead", "buried": "dead", "series": "running 1", "moved": "pending 1",
	}
	if got := s.tasks(); !maps.Equal(got, want) {
		t.Errorf("after the failures %v\ngot  %v\nwant %v", failed, got, want)
	}
}

// tasks returns each task's state and attempt, and checks that it has one state.
func (s *scenario) tasks() map[string]string {
	t, ctx := s.t, s.t.Context()
	records, claims := s.admin.HGetAll(ctx, s.prefix+"tasks"), s.admin.HGetAll(ctx, s.prefix+"claims")
	due, leases := s.admin.ZRange(ctx, s.prefix+"due", 0, -1), s.admin.ZRange(ctx, s.prefix+"leases", 0, -1)
	dead := s.admin.XRange(ctx, s.prefix+"dead", "-", "+")
	tarrytest.Must(t, errors.Join(records.Err(), claims.Err(), due.Err(), leases.Err(), dead.Err()))
	var claimed []string
	for id, entry := range claims.Val() {
		if entry != ":declined" || !slices.Contains(due.Val(), id) { // or it is a pending task's last error
			claimed = append(claimed, id)
		}
	}
	sorted := func(lists ...[]string) []string { return slices.Sorted(slices.Values(slices.Concat(lists...))) }
	if stored := slices.Sorted(maps.Keys(records.Val())); !slices.Equal(stored, sorted(due.Val(), leases.Val())) ||
		!slices.Equal(sorted(claimed), sorted(leases.Val())) {
		t.Errorf("the keys disagree:\ntasks  %v\ndue    %v\nleases %v\nclaims %v", stored, due.Val(), leases.Val(), claims.Val())
	}
	states := map[string]string{}
	for state, ids := range map[string][]string{"pending": due.Val(), "running": leases.Val()} {
		for _, id := range ids {
			record, _ := backend.DecodeRecord("", []byte(records.Val()[id])) // a bad one is attempt 0
			states[id] = fmt.Sprint(state, " ", record.Attempt)
		}
	}
	for _, entry := range dead.Val() {
		states[fmt.Sprint(entry.Values["id"])] += "dead"
	}
	return states
}
