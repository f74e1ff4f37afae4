package pollingtest

import (
	"context"
	"errors"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

func rescheduleTakesALapsedLease(f *fixture) {
	for _, d := range f.drivers() {
		r, at := overdue("left", ""), time.Now().Round(0).Add(time.Hour)
		d.put(r)
		claim := d.claim()
		if err := d.Reschedule(f.Context(), queue, r.ID, at); !errors.Is(err, backend.ErrRunning) || !d.get(r.ID).At.Equal(r.At) {
			f.Errorf("within the lease: got %v, want ErrRunning and no change", err)
		}
		f.lapseLeases()
		tarrytest.Must(f, d.Reschedule(f.Context(), queue, r.ID, at))
		r.At, r.Attempt = at, 2
		if got := d.get(r.ID); got.Running || !isSameRecord(got.Record, r) {
			f.Errorf("got %+v, want %+v", got, r)
		}
		if !d.settle(backend.Outcome{Claim: claim, Action: backend.Extend}) {
			f.Error("the old worker was not told that it has lost the task")
		}
	}
}

func rescheduleWaitsForALock(f *fixture) {
	s := tarrytest.Open(f, tarrytest.With(f.URL, "interval=1h"))
	w := tarrytest.Work(f, s, "", nil)
	task := tarrytest.Schedule(f, s, tarry.Task{Delay: time.Hour})
	tx := Begin(f.T, f.DB)
	f.exec(tx, "UPDATE {tasks} SET attempt = attempt")
	ctx, cancel := context.WithTimeout(f.Context(), 200*time.Millisecond)
	defer cancel()
	if err := tarry.Reschedule(ctx, s, "", task.ID, time.Now()); !errors.Is(err, context.DeadlineExceeded) {
		f.Errorf("got %v, want the context's error", err)
	}
	time.AfterFunc(100*time.Millisecond, func() { _ = tx.Rollback() })
	tarrytest.Must(f, tarry.Reschedule(f.Context(), s, "", task.ID, time.Now()))
	if d := w.Await(task.ID, 1); !d.FirstAt.Equal(d.At) {
		f.Errorf("it was first due at %v, want %v", d.FirstAt, d.At)
	}
}
