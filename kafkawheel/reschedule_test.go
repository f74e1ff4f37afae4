package kafkawheel

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

func TestRescheduleLosesToWhatReachesTheLogBeforeIt(t *testing.T) {
	f := newFixture(t, 1)
	s, ctx, later := tarrytest.Open(t, f.url), t.Context(), time.Now().Add(time.Hour)
	for id, test := range map[string]struct {
		meanwhile       func(id string, key []byte) error
		answer, afterIt error
	}{
		"finished": {
			func(_ string, key []byte) error { return f.append(ctx, f.topic, 0, []message{{key: key}}) },
			backend.ErrNotFound, backend.ErrNotFound,
		},
		"cancelled": {func(id string, _ []byte) error { return s.Cancel(ctx, "", id) }, nil, backend.ErrNotFound},
		"replaced": {func(id string, _ []byte) error {
			_, err := s.Schedule(ctx, tarry.Task{ID: id, At: later})
			return err
		}, nil, nil},
	} {
		tarrytest.Schedule(t, s, tarry.Task{ID: id, Delay: time.Minute})
		task := f.newTracker(f.topic, "default", id)
		tarrytest.Must(t, task.readOn(ctx, func(message) {}))
		m, err := task.rescheduled(time.Now())
		tarrytest.Must(t, errors.Join(err, test.meanwhile(id, m.key), f.append(ctx, f.topic, 0, []message{m})))
		if err := task.undoIfEnded(ctx, m); !errors.Is(err, test.answer) {
			t.Errorf("%s: the answer is %v, want %v", id, err, test.answer)
		}
		if got, err := f.Get(ctx, "default", id); !errors.Is(err, test.afterIt) || err == nil && !got.At.Equal(later) {
			t.Errorf("%s: the task is then %+v, %v", id, got, err)
		}
		if err := f.Reschedule(ctx, "default", id, later); !errors.Is(err, test.afterIt) {
			t.Errorf("%s: the next answer is %v, want %v", id, err, test.afterIt)
		}
	}
}

func TestRescheduledTaskThatEndsAtOnceWasFound(t *testing.T) {
	f := newFixture(t, 1)
	s := tarrytest.Open(t, f.url)
	w := tarrytest.Work(t, s, "", func(context.Context, tarry.Delivery) error { return nil })
	tasks := tarrytest.ScheduleMany(t, s, 20, tarry.Task{Delay: time.Hour})
	for _, task := range tasks {
		tarrytest.Must(t, tarry.Reschedule(t.Context(), s, "", task.ID, time.Now()))
	}
	tarrytest.ExpectOnce(t, tasks, w)
}

func TestSeriesRescheduledDuringARunWaitsForItsEnd(t *testing.T) {
	f := newFixture(t, 1)
	s := tarrytest.Open(t, f.url)
	c, err := f.Consume(t.Context(), "default")
	tarrytest.Must(t, err)
	defer c.Close()
	worker, _ := c.(*consumer)
	declare(t, s, "", time.Now())
	running := tarrytest.Fetch(t, c, 1)[0]
	for name, end := range map[string]func(){
		"settled":  func() { tarrytest.Settle(t, c, running, backend.Retry) },
		"released": func() { tarrytest.Settle(t, c, running, backend.Release) },
		"lost":     worker.expireLease,
	} {
		at := time.Now()
		tarrytest.Must(t, f.Reschedule(t.Context(), "default", seriesID, at))
		behind := tarrytest.Schedule(t, s, tarry.Task{Delay: 100 * time.Millisecond})
		next := tarrytest.Fetch(t, c, 1)[0]
		if next.ID != behind.ID {
			t.Fatalf("%s was claimed while it ran", next.ID)
		}
		tarrytest.Settle(t, c, next, backend.Done)
		end()
		if running = tarrytest.Fetch(t, c, 1)[0]; running.ID != seriesID || !running.At.Equal(at) {
			t.Fatalf("after a claim was %s came %+v, want the series at %v", name, running.Record, at)
		}
	}
}

func TestRescheduleUndoesItselfAfterItsContextHasEnded(t *testing.T) {
	f := newFixture(t, 1)
	f.configure("segment.ms", "3600000") // or compaction might hide the tombstone
	declare(t, tarrytest.Open(t, f.url), "", time.Now().Add(time.Hour))
	task := f.newTracker(f.topic, "default", seriesID)
	tarrytest.Must(t, task.readOn(t.Context(), func(message) {}))
	m, err := task.rescheduled(time.Now().Add(time.Minute))
	// The series is erased, and then the message is stored, though its writer does not learn so.
	tarrytest.Must(t, errors.Join(err, f.append(t.Context(), f.topic, 0, []message{{key: m.key}, m})))
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := task.write(ended, m); !errors.Is(err, backend.ErrNotFound) {
		t.Errorf("the answer is %v, want ErrNotFound", err)
	}
	if got, err := f.Get(t.Context(), "default", seriesID); !errors.Is(err, backend.ErrNotFound) {
		t.Errorf("the series is back: %+v, %v", got, err)
	}
}
