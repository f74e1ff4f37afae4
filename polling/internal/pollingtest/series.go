package pollingtest

import (
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

const hourly = "@every 1h"

func seriesIsRedeclaredInTx(f *fixture) {
	s, d := tarrytest.Open(f, f.URL), f.driverAt(f.URL)
	d.put(overdue("report", hourly))
	claim := d.claim()
	for _, c := range []struct {
		end  func(*sql.Tx) error
		want string
	}{{(*sql.Tx).Rollback, "old"}, {(*sql.Tx).Commit, "new"}} {
		tx := Begin(f.T, f.DB)
		p, task := InTx(f.T, s, tx), tarry.Task{ID: "report", Repeat: hourly, Payload: []byte("new")}
		tarrytest.Schedule(f, p, task)
		task.IfExists, task.Payload = tarry.Keep, []byte("kept out")
		if _, err := p.Schedule(f.Context(), task); !errors.Is(err, tarry.ErrExists) {
			f.Errorf("Keep of the running series: got %v, want ErrExists", err)
		}
		tarrytest.Must(f, c.end(tx))
		if got := d.get("report"); string(got.Payload) != c.want || !got.Running || !got.At.Equal(claim.At) || !got.Start.Equal(claim.Start) {
			f.Errorf("got %+v, want it still running, with the payload %q", got, c.want)
		}
	}
	claim.At = claim.At.Add(time.Hour)
	claim.FirstAt = claim.At
	stale := d.settle(backend.Outcome{Claim: claim, Action: backend.Retry})
	if got := d.get("report"); stale || string(got.Payload) != "new" || got.Running || !got.FirstAt.Equal(claim.FirstAt) {
		f.Errorf("got %+v, want the next occurrence with the new payload", got)
	}
}

// ExpectEachWayToPutASeries is for a database with settings of its own.
func ExpectEachWayToPutASeries(t *testing.T, url string) {
	(&fixture{T: t}).driverAt(url).expectEachWayToPutASeries()
}

func eachWayToPutASeries(f *fixture) {
	for _, d := range f.drivers() {
		d.expectEachWayToPutASeries()
	}
}

func (d driver) expectEachWayToPutASeries() {
	for _, oldRule := range []string{"", hourly, "@every 2h"} {
		for _, ifExists := range []backend.IfExists{0, backend.Keep, backend.Replace} {
			d.putOver(oldRule, ifExists, false)
			d.putOver(oldRule, ifExists, true)
		}
	}
}

// putOver puts an hourly series over a task, from which it differs in every other field.
func (d driver) putOver(oldRule string, ifExists backend.IfExists, running bool) {
	id := fmt.Sprintf("over %q, IfExists %d, running %t", oldRule, ifExists, running)
	old, next := overdue(id, oldRule), overdue(id, hourly)
	old.Attempt = 3
	next.Payload, next.Headers, next.IfExists = []byte("new"), map[string]string{"k": "\x00\xff"}, ifExists
	next.At, next.FirstAt, next.Start = old.At.Add(3*time.Hour), old.At.Add(2*time.Hour), old.At.Add(time.Hour)
	d.put(old)
	var claim backend.Claim
	if running {
		claim = d.claim()
	}

	want, wantErr := backend.Stored{Record: next}, error(nil)
	switch same := oldRule == hourly; {
	case ifExists == backend.Keep && (same || !running):
		want, wantErr = backend.Stored{Record: old, Running: running}, backend.ErrExists
	case ifExists == 0 && same:
		want = backend.Stored{Record: old, Running: running}
		want.Payload, want.Headers = next.Payload, next.Headers
	}
	err := errors.Join(d.Put(d.f.Context(), []backend.Record{next})...)
	if got := d.get(id); !errors.Is(err, wantErr) || got.Err != nil || got.Running != want.Running || !isSameRecord(got.Record, want.Record) {
		d.f.Errorf("%s: got %v and\n%+v, want %v and\n%+v", id, err, got, wantErr, want)
	}
	if running && d.settle(backend.Outcome{Claim: claim, Action: backend.Release}) == want.Running {
		d.f.Errorf("%s: the claim must hold if, and only if, the task still runs", id)
	}
	tarrytest.Must(d.f, d.Cancel(d.f.Context(), queue, id))
}

func isSameRecord(a, b backend.Record) bool {
	return a.At.Equal(b.At) && a.FirstAt.Equal(b.FirstAt) && a.Attempt == b.Attempt && a.Repeat == b.Repeat && a.Start.Equal(b.Start) &&
		string(a.Payload) == string(b.Payload) && maps.Equal(a.Headers, b.Headers)
}

func redeclaringFoilsARemove(f *fixture) {
	d := f.driverAt(f.URL)
	changed := overdue("changed", hourly)
	d.put(changed, overdue("same", hourly))
	listed := []backend.Stored{d.get("changed"), d.get("same")}
	f.exec(f.DB, "UPDATE {tasks} SET token = 7") // as a Remove that is under way does
	changed.Payload = []byte("new")
	d.put(changed)
	if n := f.count("{tasks} WHERE token = 7"); n != 1 {
		f.Errorf("%d rows have Remove's token, want only the one that was not written", n)
	}
	if errs := d.Remove(f.Context(), queue, listed); !errors.Is(errs[0], backend.ErrNotFound) || errs[1] != nil || f.count("{tasks}") != 1 {
		f.Errorf("Remove returned %v, want it to leave only the changed series", errs)
	}
}

// takenOverSeriesHasGoneOn renews a claim after another worker has finished its occurrence.
// The handler must be told, but not for a new series with the same ID and rule.
func takenOverSeriesHasGoneOn(f *fixture) {
	d := f.driverAt(f.URL)
	d.put(overdue("report", hourly))
	renewal := backend.Outcome{Claim: d.claim(), Action: backend.Extend}
	f.exec(f.DB, "UPDATE {tasks} SET token = 0, lease_until = 0, first_at = first_at + 1000")
	if !d.settle(renewal) {
		f.Error("the worker was not told that its series has gone on")
	}
	tarrytest.Must(f, d.Cancel(f.Context(), queue, "report"))
	d.put(overdue("report", hourly))
	if d.settle(renewal) {
		f.Error("a new series was taken for the old one")
	}
}

func releaseKeepsAnUndecodableRow(f *fixture) {
	d, r := f.driverAt(f.URL), overdue("future", "")
	r.FirstAt, r.Attempt = r.At.Add(-time.Hour), 2
	d.put(r)
	f.exec(f.DB, "UPDATE {tasks} SET headers = payload")
	d.settle(backend.Outcome{Claim: d.claim(), Action: backend.Release})
	if got := d.get(r.ID); got.Err == nil || got.Running || !isSameRecord(got.Record, r) || f.count("{tasks} WHERE headers = payload") != 1 {
		f.Errorf("got %+v, want it as it was", got)
	}
}
