package pollingtest

import (
	"context"
	"errors"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/polling"
	"github.com/tarry-go/tarry/polling/internal/scanner"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

// A driver is a backend with no engine above it, and a consumer of the default queue.
type driver struct {
	*scanner.Backend
	f        *fixture
	consumer backend.Consumer
}

const queue = "default"

func (f *fixture) driverOf(opened backend.Backend, err error) driver {
	f.Helper()
	tarrytest.Must(f, err)
	f.Cleanup(func() { tarrytest.Must(f, opened.Close()) })
	consumer, err := opened.Consume(f.Context(), queue)
	tarrytest.Must(f, err)
	f.Cleanup(func() { tarrytest.Must(f, consumer.Close()) })
	b, _ := opened.(*scanner.Backend)
	return driver{b, f, consumer}
}

func (f *fixture) driverAt(url string) driver {
	return f.driverOf(backend.Open(f.Context(), url, backend.Config{Logger: tarrytest.Logger(f)}))
}

func (f *fixture) config() polling.Config {
	return polling.Config{Config: backend.Config{Namespace: f.namespace, Logger: tarrytest.Logger(f)}}
}

// drivers returns one from the URL and one on the application's pool, which may send
// its arguments another way.
func (f *fixture) drivers() []driver {
	return []driver{f.driverAt(f.URL), f.driverOf(f.New(f.Context(), f.config()))}
}

// overdue returns a record that has been due for a minute. With a rule it is a series.
func overdue(id, rule string) backend.Record {
	at := time.Now().Round(0).Add(-time.Minute)
	r := backend.Record{Queue: queue, ID: id, Payload: []byte("old"), At: at, FirstAt: at, Attempt: 1}
	if rule != "" {
		r.Repeat, r.Start = rule, at
	}
	return r
}

func (d driver) put(records ...backend.Record) {
	d.f.Helper()
	tarrytest.Must(d.f, errors.Join(d.Put(d.f.Context(), records)...))
}

func (d driver) get(id string) backend.Stored {
	d.f.Helper()
	stored, err := d.Get(d.f.Context(), queue, id)
	tarrytest.Must(d.f, err)
	return stored
}

func (d driver) claim() backend.Claim {
	d.f.Helper()
	return tarrytest.Fetch(d.f.T, d.consumer, 1)[0]
}

func (d driver) expectNoClaim(wait time.Duration) {
	d.f.Helper()
	ctx, cancel := context.WithTimeout(d.f.Context(), wait)
	defer cancel()
	if claims, err := d.consumer.Fetch(ctx, 1); len(claims) > 0 || !errors.Is(err, context.DeadlineExceeded) {
		d.f.Fatalf("Fetch returned %d claims and %v, want it to wait", len(claims), err)
	}
}

// settle reports whether the claim was stale.
func (d driver) settle(o backend.Outcome) (stale bool) {
	d.f.Helper()
	o.OnStale = func() { stale = true }
	tarrytest.Must(d.f, errors.Join(d.consumer.Settle(d.f.Context(), []backend.Outcome{o})...))
	return stale
}

// fail claims a task, and makes it due again at the cost of an attempt.
func (d driver) fail(reason string) {
	d.f.Helper()
	claim := d.claim()
	claim.Attempt++
	d.settle(backend.Outcome{Claim: claim, Action: backend.Retry, Reason: reason})
}

func (f *fixture) lapseLeases() {
	f.Helper()
	f.exec(f.DB, "UPDATE {tasks} SET lease_until = 1 WHERE lease_until > 0")
}
