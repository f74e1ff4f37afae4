package postgres_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/polling"
	"github.com/tarry-go/tarry/polling/postgres"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

// A useCounter counts the times that a connection is taken from a pool.
type useCounter struct{ atomic.Int64 }

func (c *useCounter) install(config *pgxpool.Config) {
	config.PrepareConn = func(context.Context, *pgx.Conn) (bool, error) {
		c.Add(1)
		return true, nil
	}
}

func TestIdleAndPausedWorkersOnlyScan(t *testing.T) {
	const interval = 200 * time.Millisecond
	base := tarrytest.Server(t, "postgres")
	url, namespace := tarrytest.Isolate(t, base)
	var calls useCounter
	pool, _ := newPool(t, base, calls.install)
	b, err := postgres.New(t.Context(), pool, polling.Config{Config: backend.Config{Namespace: namespace}, Interval: interval})
	tarrytest.Must(t, err)
	w, producer := tarrytest.Work(t, tarrytest.New(t, b), "", nil), tarrytest.Open(t, url)
	w.Await(tarrytest.Schedule(t, producer, tarry.Task{}).ID, 1)

	expectOnlyScans := func(state string, meanwhile func()) {
		time.Sleep(2 * interval)
		began, before := time.Now(), calls.Load()
		for time.Since(began) < 10*interval {
			meanwhile()
			time.Sleep(interval / 10)
		}
		if made, scans := calls.Load()-before, int64(time.Since(began)/interval)+1; made == 0 || made > scans {
			t.Errorf("%s, the worker made %d calls in the time for %d scans", state, made, scans)
		}
	}
	expectOnlyScans("idle", func() {})
	tarrytest.Must(t, tarry.Pause(t.Context(), producer, ""))
	expectOnlyScans("paused while tasks fall due", func() { tarrytest.Schedule(t, producer, tarry.Task{}) })
}

func TestNotifyResumesAnotherProcess(t *testing.T) {
	url, _ := tarrytest.Isolate(t, tarrytest.With(tarrytest.Server(t, "postgres"), "interval=1h"))
	operator := tarrytest.Open(t, url)
	tarrytest.Must(t, tarry.Pause(t.Context(), operator, ""))
	task := tarrytest.Schedule(t, operator, tarry.Task{})
	w := tarrytest.Work(t, tarrytest.Open(t, url), "", nil)
	time.Sleep(500 * time.Millisecond)
	if w.Distinct() > 0 {
		t.Fatal("the task ran on a paused queue")
	}
	tarrytest.Must(t, tarry.Resume(t.Context(), operator, ""))
	w.Await(task.ID, 1)
}
