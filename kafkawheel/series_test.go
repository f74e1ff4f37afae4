package kafkawheel

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

// declare schedules an hourly series, whose payload is also a header.
func declare(t *testing.T, s tarry.Scheduler, payload string, first time.Time) {
	t.Helper()
	tarrytest.Schedule(t, s, tarry.Task{ID: seriesID, Repeat: "@every 1h", At: first, Payload: []byte(payload), Headers: map[string]string{"of": payload}})
}

// expectSeries checks that the queue has just the series, by each way of looking.
func (f *fixture) expectSeries(payload string, at time.Time) {
	f.Helper()
	got, getErr := f.Get(f.Context(), "default", seriesID)
	listed, listErr := f.List(f.Context(), "default", backend.Cursor{}, 10)
	counts, countErr := f.Count(f.Context(), "default", time.Now())
	tarrytest.Must(f, errors.Join(getErr, listErr, countErr))
	if len(listed) != 1 || *counts.Pending != 1 {
		f.Fatalf("%d tasks are listed and %d counted, want the series alone", len(listed), *counts.Pending)
	}
	for _, task := range append(listed, got) {
		if string(task.Payload) != payload || task.Headers["of"] != payload || !task.At.Equal(at) {
			f.Fatalf("got %+v, want %q at %v", task, payload, at)
		}
	}
}

func TestSeriesDeclaredWithNoWorkerKeepsItsOverdueOccurrenceThroughCompaction(t *testing.T) {
	f := newFixture(t, 1)
	s, first := tarrytest.Open(t, f.url), time.Now().Add(-time.Minute)
	declare(t, s, "first", first)
	declare(t, s, "second", time.Time{})
	declare(t, s, "third", time.Time{})
	// The series now comes after its amendments, and compaction leaves it only there.
	tarrytest.Must(t, f.Reschedule(t.Context(), "default", seriesID, first.Add(time.Second)))
	f.compactTo(3)
	f.expectSeries("third", first.Add(time.Second))
	declare(t, s, "fourth", time.Time{})
	if runs := f.restart(time.Now()).Runs(seriesID); len(runs) != 1 || string(runs[0].Payload) != "fourth" {
		t.Errorf("the runs were %+v, want one with the last payload", runs)
	}
	f.compactTo(1)
	f.expectSeries("fourth", first.Add(time.Hour))
}

func TestSeriesDeclaredDuringARunKeepsTheNewerPayload(t *testing.T) {
	f := newFixture(t, 1)
	s, first := tarrytest.Open(t, f.url), time.Now()
	declare(t, s, "first", first)
	declare(t, s, "before", time.Time{})
	declared := make(chan struct{})
	w := tarrytest.Work(t, s, "", func(context.Context, tarry.Delivery) error {
		<-declared
		return tarry.Permanent(errors.New("no"))
	})
	w.Await(seriesID, 1)
	declare(t, s, "during", time.Time{})
	close(declared)
	f.compactTo(2)
	tarrytest.Must(t, w.Stop())
	f.expectSeries("during", first.Add(time.Hour))
	if dead, err := f.ListDead(t.Context(), "default", "", 10); err != nil || len(dead) != 1 || string(dead[0].Payload) != "before" {
		t.Errorf("the dead tasks are %+v (%v), want the occurrence as it ran", dead, err)
	}
}

func TestSeriesDeclaredWhileItsPartitionChangesHandsRunsOnce(t *testing.T) {
	f := newFixture(t, 1)
	s, first := tarrytest.Open(t, f.url), time.Now()
	declare(t, s, "old", first)
	taking, drain := context.WithCancel(t.Context())
	defer drain()
	former, err := f.Consume(taking, "default")
	tarrytest.Must(t, err)
	defer former.Close()
	claim := tarrytest.Fetch(t, former, 1)[0]
	heir := tarrytest.Work(t, s, "", nil)
	drain()
	declare(t, s, "new", time.Now())
	heir.Await(tarrytest.Schedule(t, s, tarry.Task{Delay: 300 * time.Millisecond}).ID, 1)

	claim.At = time.Now()
	tarrytest.Settle(t, former, claim, backend.Retry)
	if run := heir.Await(seriesID, 1); string(run.Payload) != "new" || !run.At.Equal(claim.At) {
		t.Errorf("the heir's first run was %+v, want the retry with the new payload", run)
	}
	f.compactTo(1)
	f.expectSeries("new", first.Add(time.Hour))
}

// A move ends a series so.
func TestSeriesThatIsDoneTakesItsAmendmentAlong(t *testing.T) {
	f := newFixture(t, 1)
	s := tarrytest.Open(t, f.url)
	declare(t, s, "old", time.Now())
	declare(t, s, "new", time.Time{})
	c := tarrytest.Consume(t, f.url, "default")
	claim := tarrytest.Fetch(t, c, 1)[0]
	if record, err := claim.Refresh(t.Context(), claim.Record); err != nil || string(record.Payload) != "new" {
		t.Fatalf("got %+v, %v", record, err)
	}
	tarrytest.Settle(t, c, claim, backend.Done)
	f.compactTo(0)
}

func TestRemoveSparesASeriesThatWasDeclaredSinceItWasListed(t *testing.T) {
	f := newFixture(t, 1)
	s, first := tarrytest.Open(t, f.url), time.Now().Add(time.Minute)
	declare(t, s, "first", first)
	declare(t, s, "listed", time.Time{})
	listed, err := f.List(t.Context(), "default", backend.Cursor{}, 1)
	tarrytest.Must(t, err)
	declare(t, s, "since", time.Time{})
	tarrytest.Must(t, f.Remove(t.Context(), "default", listed)[0])
	f.expectSeries("since", first)
}

func TestPurgeTakesManyPagesOfAmendedSeries(t *testing.T) {
	const count = 1500
	f := newFixture(t, 2)
	s := tarrytest.Open(t, f.url)
	for round := range 2 {
		tarrytest.ScheduleMany(t, s, count, tarry.Task{ID: "series-", Repeat: "@yearly", Delay: time.Hour, Payload: fmt.Append(nil, round)})
	}
	if purged, err := tarry.Purge(t.Context(), s, ""); purged != count || err != nil {
		t.Errorf("purged %d (%v), want %d", purged, err, count)
	}
	if counts, err := f.Count(t.Context(), "default", time.Now()); err != nil || *counts.Pending != 0 {
		t.Errorf("%d are left (%v)", *counts.Pending, err)
	}
	tarrytest.Work(t, s, "", nil)
	f.compactTo(0)
}
