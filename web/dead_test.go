package web_test

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/backend/memory"
	"github.com/tarry-go/tarry/internal/retry"
	"github.com/tarry-go/tarry/testdata/tarrytest"
	"github.com/tarry-go/tarry/web"
)

func TestOneCauseIsOneGroup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, web.Config{})
		s.kill(30, tarry.Task{ID: "order-", Payload: []byte("charge {id}: HTTP 502\ngoroutine 7")})
		s.kill(2, tarry.Task{ID: "a", Payload: []byte("dial 10.0.0.1:50211")})
		s.kill(3, tarry.Task{ID: "b", Payload: []byte("dial 10.0.0.1:50212")})
		s.kill(1, tarry.Task{ID: "order-x", Payload: []byte("charge {id}: HTTP 404")})
		page := s.get("/queues/default?tab=dead")
		for group, want := range map[string]int{"charge ‹id›: HTTP 502": 30, "dial 10.0.0.1:‹n›": 5, "charge ‹id›: HTTP 404": 1} {
			if ids := s.listed(s.follow(page, group).URL); len(ids) != want {
				t.Errorf("%s has %q, want %d tasks", group, ids, want)
			}
		}
	})
}

func TestAllThatMatchMeansThoseThatWereCounted(t *testing.T) {
	for verb, revived := range map[string]int{"Revive": 1200, "Discard": 0} {
		synctest.Test(t, func(t *testing.T) {
			s := newSite(t, web.Config{})
			s.kill(5, tarry.Task{ID: "other", Payload: []byte("declined")})
			s.kill(1200, tarry.Task{ID: "early", Payload: []byte("timeout")})
			question := s.follow(s.get("/queues/default?tab=dead&reason=timeout"), verb+" all").Expect(t, http.StatusOK, "1,200 dead tasks?")
			s.kill(7, tarry.Task{ID: "late", Payload: []byte("timeout")})
			s.do(http.MethodPost, question.URL, "").Expect(t, http.StatusBadRequest, "has not been confirmed")
			s.expectStats("", 0, 1212)
			s.follow(question, "Yes").Expect(t, http.StatusOK, "1,200 of 1,200 dead tasks")
			s.expectStats("", revived, 12)
		})
	}
}

func TestATaskWhoseIDIsPendingStaysDead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, web.Config{})
		s.kill(100, tarry.Task{ID: "task-"})
		tarrytest.Schedule(t, s.s, tarry.Task{ID: "task-0", Delay: time.Hour})
		done := s.follow(s.follow(s.get("/queues/default?tab=dead"), "Revive all"), "Yes").Expect(t, http.StatusOK, "99 of 100", "is pending")
		s.follow(s.follow(done, "task-0"), "Revive").Expect(t, http.StatusConflict, "stays dead")
		s.expectStats("", 100, 1)
	})
}

// distantBackend takes 130 ms for each write, and like Kafka can replace but not keep.
type distantBackend struct{ backend.Backend }

func (b distantBackend) Unwrap() backend.Backend { return b.Backend }

func (b distantBackend) Info() backend.Info {
	info := b.Backend.Info()
	info.Capabilities.ExactCancel = false
	return info
}

func (b distantBackend) Put(ctx context.Context, records []backend.Record) []error {
	if err := retry.Sleep(ctx, 130*time.Millisecond); err != nil {
		return backend.FailAll(len(records), err)
	}
	return b.Backend.Put(ctx, records)
}

func TestALongRevivalRunsOnceAndStopsSoonWithNoTaskBothLiveAndDead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		scheduler := tarrytest.New(t, distantBackend{memory.New()})
		h := web.New(scheduler, web.Config{})
		s := site{t, scheduler, h}
		s.kill(2000, tarry.Task{ID: "task-"})
		question := s.follow(s.get("/queues/default?tab=dead"), "Revive all")
		s.follow(question, "Yes").Expect(t, http.StatusOK, "of 2,000 dead tasks revived so far")
		s.follow(question, "Yes").Expect(t, http.StatusConflict, "are being revived")
		time.Sleep(2 * time.Minute)
		began := time.Now()
		if err := h.Close(); err == nil || time.Since(began) > 5*time.Second {
			t.Errorf("Close returned %v after %v, want word of the job within 5s", err, time.Since(began))
		}
		if stats, err := tarry.Stats(t.Context(), scheduler, ""); stats.Pending < 900 || stats.Dead == 0 || stats.Pending+stats.Dead != 2000 || err != nil {
			t.Errorf("got %+v and %v, want nearly half of the 2,000 revived and the others dead", stats, err)
		}
	})
}

func TestARevivalThatReplacesAsksFirstAndLosesNoDeadTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := siteOf(t, tarrytest.New(t, distantBackend{memory.New()}), web.Config{})
		s.kill(100, tarry.Task{ID: "task-", Payload: []byte("first")})
		s.kill(1, tarry.Task{ID: "task-", Payload: []byte("second")})
		dead := s.get("/queues/default?tab=dead")
		s.follow(s.follow(dead, "task-"), "Revive").Expect(t, http.StatusOK, "takes the place of")
		s.follow(s.follow(dead, "Revive all").Expect(t, http.StatusOK, "takes the place of"), "Yes")
		time.Sleep(time.Minute)
		s.get("/queues/default?tab=dead").Expect(t, http.StatusOK, "100 of 101", "stays dead")
		s.expectStats("", 100, 1)
		s.do(http.MethodPost, "/queues/default/cancel?id=task-1", "").Expect(t, http.StatusOK, "If a task with that ID was pending")
	})
}

// RabbitMQ tells the time of a death in whole seconds.
func TestNothingIsDiscardedIfMoreMatchThanWereConfirmed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, web.Config{})
		tarrytest.Work(t, s.s, "", func(context.Context, tarry.Delivery) error { return tarry.Permanent(errors.New("declined")) })
		die := func() {
			tarrytest.Schedule(t, s.s, tarry.Task{})
			synctest.Wait()
		}
		die()
		question := s.get("/queues/default/discard").Expect(t, http.StatusOK, "1 dead task?")
		die()
		s.follow(question, "Yes").Expect(t, http.StatusOK, "ask again")
		s.expectStats("", 0, 2)
	})
}
