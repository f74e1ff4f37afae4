package pollingtest

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/backend/doctor"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

func (d driver) expectLastError(id, after, want string) {
	d.f.Helper()
	if got := d.get(id).LastError; got != want {
		d.f.Errorf("after %s the last error is %q, want %q", after, got, want)
	}
}

func lastErrorIsNeverStale(f *fixture) {
	for _, d := range f.drivers() {
		r := overdue("task", "")
		d.put(r)
		d.fail("x" + strings.Repeat("💳", 1000))
		d.expectLastError(r.ID, "a long one", "x"+strings.Repeat("💳", 124))
		d.fail("declined")
		d.fail("")
		d.expectLastError(r.ID, "a retry with none", "declined")
		// Older releases write rows this way too.
		f.exec(f.DB, "UPDATE {tasks} SET first_at = first_at + 1")
		d.expectLastError(r.ID, "a replacement that has had attempts", "")

		// These replacements have the same first due time.
		for after, secondAttempt := range map[string]func(){
			"a retry with none": func() { d.fail("") },
			"a lapsed lease":    func() { d.claim(); f.lapseLeases() },
			"a rescheduling":    func() { d.claim(); f.lapseLeases(); tarrytest.Must(f, d.Reschedule(f.Context(), queue, r.ID, r.At)) },
			"a taking back":     func() { d.claim(); f.lapseLeases(); d.claim() },
		} {
			d.put(r)
			d.fail("declined")
			d.put(r)
			d.expectLastError(r.ID, "a replacement", "")
			secondAttempt()
			d.expectLastError(r.ID, "a replacement and "+after, "")
		}
	}
}

// lastErrorAt fails a task of the default queue once, and returns the error that was kept.
func lastErrorAt(t *testing.T, url string) string {
	t.Helper()
	d := (&fixture{T: t}).driverAt(url)
	d.put(overdue("failing", ""))
	d.fail("declined")
	return d.get("failing").LastError
}

// MissingColumn checks that a namespace works without last_error, and returns the
// statement that doctor gives for it.
func MissingColumn(t *testing.T, url string) (alter string) {
	t.Helper()
	if got := lastErrorAt(t, url); got != "" {
		t.Errorf("the last error is %q, want none", got)
	}
	found := Finding(t, url, "last errors")
	_, alter, _ = strings.Cut(found.Fix, ": ")
	if found.Status != doctor.Warning || !strings.HasPrefix(alter, "ALTER TABLE") {
		t.Fatalf("the finding is %+v, want a warning that names the statement", found)
	}
	return alter
}

// ExpectColumn checks that a namespace keeps last errors.
func ExpectColumn(t *testing.T, url string) {
	t.Helper()
	if got, found := lastErrorAt(t, url), Finding(t, url, "last errors"); got != "declined" || found.Status != doctor.OK {
		t.Errorf("the last error is %q and the finding %+v, want it kept", got, found)
	}
}

func errorColumnIsAddedOnce(f *fixture) {
	f.execScript(version1(f.T, f.URL, f.namespace))
	for range 2 {
		if found := Finding(f.T, f.URL, "last errors"); found.Status != doctor.Warning {
			f.Errorf("the finding is %+v, want a warning: looking alters nothing", found)
		}
	}
	var starting sync.WaitGroup
	for range 6 {
		starting.Go(func() {
			b, err := backend.Open(f.Context(), f.URL, backend.Config{})
			if err == nil {
				err = b.Close()
			}
			if err != nil {
				f.Error(err)
			}
		})
	}
	starting.Wait()
	f.count("{tasks} WHERE last_error IS NULL")
	ExpectColumn(f.T, f.URL)
	if n := f.count("{schema} WHERE version <> 1"); n > 0 {
		f.Error("the version was raised, so the first release would refuse the schema")
	}
}

func errorColumnWaitsForNoLock(f *fixture) {
	f.execScript(version1(f.T, f.URL, f.namespace))
	tx := Begin(f.T, f.DB)
	f.exec(tx, "UPDATE {tasks} SET attempt = attempt")
	ctx, cancel := context.WithTimeout(f.Context(), 5*time.Second)
	defer cancel()
	opened, err := backend.Open(ctx, f.URL, backend.Config{Logger: tarrytest.Logger(f)})
	tarrytest.Must(f, errors.Join(err, tx.Rollback()))
	d := f.driverOf(opened, nil)
	d.put(overdue("failing", ""))
	d.fail("declined")
	d.expectLastError("failing", "an Open that met a lock", "")
	ExpectColumn(f.T, f.URL)
	d.fail("declined") // a process that started without the column goes on working
}

// TestReleasedSchema has a user who cannot alter the first release's schema use all else.
func (r Rights) TestReleasedSchema(t *testing.T) {
	name := NewName()
	url := tarrytest.With(r.NewUser(t, name), "namespace="+name)
	r.DDL = func(namespace string) (string, error) { return version1(t, url, namespace), nil }
	tarrytest.Must(t, r.provision(t.Context(), name, name, r.grants(t)))
	t.Cleanup(func() { tarrytest.Must(t, r.drop(t.Context(), name)) })

	s := tarrytest.Open(t, url)
	tarrytest.Must(t, tarry.Pause(t.Context(), s, "reports"))
	w := tarrytest.Work(t, s, "reports", nil, tarry.RateLimit(100, time.Second))
	for range 2 {
		tarrytest.Schedule(t, s, tarry.Task{Queue: "reports", ID: "report", Repeat: hourly})
	}
	tarrytest.Must(t, errors.Join(
		tarry.Reschedule(t.Context(), s, "reports", "report", time.Now()), tarry.Resume(t.Context(), s, "reports"), tarry.Ping(t.Context(), s)))
	w.Await("report", 1)
	tarrytest.Must(t, w.Stop())

	tarrytest.Must(t, ExecScript(t.Context(), r.Admin, MissingColumn(t, url)))
	ExpectColumn(t, url)
}
