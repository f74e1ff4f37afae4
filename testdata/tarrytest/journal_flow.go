package tarrytest

import (
	"bytes"
	"context"
	"sync/atomic"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/limits"
)

func (j journalTest) largeSeriesDeclaredAgain() {
	s, _ := j.open(0)
	var tasks []tarry.Task
	for _, fill := range []string{"o", "n"} {
		tasks = ScheduleMany(j, s, 5, tarry.Task{ID: "report", Repeat: "@daily", At: time.Now(), Payload: bytes.Repeat([]byte(fill), limits.MaxPayload)})
	}
	w := Work(j, s, "", nil)
	for _, task := range tasks {
		if got := w.Await(task.ID, 1).Payload; !bytes.Equal(got, task.Payload) {
			j.Errorf("%s ran with %d bytes of %.1s, want the later payload", task.ID, len(got), got)
		}
	}
}

// A claimWatcher passes on the IDs of the claims that its workers are given.
type claimWatcher struct {
	backend.Backend
	claimed func(id string)
}

func (b claimWatcher) Unwrap() backend.Backend { return b.Backend }

func (b claimWatcher) Consume(ctx context.Context, queue string) (backend.Consumer, error) {
	c, err := b.Backend.Consume(ctx, queue)
	return watchedConsumer{c, b.claimed}, err
}

type watchedConsumer struct {
	backend.Consumer
	claimed func(id string)
}

func (c watchedConsumer) Fetch(ctx context.Context, limit int) ([]backend.Claim, error) {
	claims, err := c.Consumer.Fetch(ctx, limit)
	for _, claim := range claims {
		c.claimed(claim.ID)
	}
	return claims, err
}

// A task is claimed only after its last hop, and claimed again only if it was given back.
func (j journalTest) hopsGoOnInAPause() {
	b, _, _ := j.Open(0, new(Log))
	var claims atomic.Int64
	s := New(j, claimWatcher{b, func(id string) {
		if id == "hopping" {
			claims.Add(1)
		}
	}})
	Must(j, tarry.Pause(j.Context(), s, ""))
	tasks := append(ScheduleMany(j, s, 100, tarry.Task{ID: "due"}), Schedule(j, s, task("hopping", "", 4500*time.Millisecond)))
	w := Work(j, s, "", nil, tarry.MaxAttempts(1))
	Eventually(j, "a task to get past the backlog, and be given back", func() bool { return claims.Load() >= 2 })
	if n := w.Distinct(); n > 0 {
		j.Errorf("%d tasks ran in the pause", n)
	}
	Must(j, tarry.Resume(j.Context(), s, ""))
	if repeats := AwaitAll(j, tasks, w); repeats > 0 {
		j.Errorf("%d tasks ran twice", repeats)
	}
}
