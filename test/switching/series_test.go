package switching

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

func TestASeriesGoesOnWhereItIsMoved(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, backend, next string) {
		const period = 2 * time.Second
		from, to := tarrytest.Open(t, namespace(t, backend)), tarrytest.Open(t, namespace(t, next))
		declare := func(s tarry.Scheduler, payload string) tarry.Task {
			return tarrytest.Schedule(t, s, tarry.Task{ID: "report", Repeat: "@every 2s", Payload: []byte(payload)})
		}
		series, oldWorker := declare(from, "first"), tarrytest.Work(t, from, "", nil)
		oldWorker.Await(series.ID, 1)
		tarrytest.Must(t, oldWorker.Stop())
		runs, stopped := oldWorker.Runs(series.ID), time.Now()
		declare(from, "second")
		time.Sleep(period) // so the occurrence is overdue, and one worked out anew would differ

		if report, err := tarry.Move(t.Context(), from, to); err != nil || report != (tarry.MoveReport{Pending: 1}) {
			t.Fatalf("got %+v, %v", report, err)
		}
		newWorker := tarrytest.Work(t, to, "", nil)
		moved := newWorker.Await(series.ID, 1)
		if last := runs[len(runs)-1].FirstAt; !moved.FirstAt.After(last) || moved.FirstAt.After(stopped.Add(period)) {
			t.Errorf("the occurrence of %v came after that of %v, whose worker stopped at %v", moved.FirstAt, last, stopped)
		}
		if string(moved.Payload) != "second" {
			t.Errorf("got the payload %q, want the one declared last", moved.Payload)
		}
		declare(to, "third")
		tarrytest.Eventually(t, "the payload declared at the destination", func() bool {
			runs = newWorker.Runs(series.ID)
			return string(runs[len(runs)-1].Payload) == "third"
		})
		for i, d := range runs {
			if d.Repeat != series.Repeat || d.FirstAt.Sub(series.At)%period != 0 || i > 0 && !d.FirstAt.After(runs[i-1].FirstAt) {
				t.Errorf("run %d is of %q at %v, want a new occurrence of %q from %v", i+1, d.Repeat, d.FirstAt, series.Repeat, series.At)
			}
		}
		expectContents(t, "source", from, contents{})
	})
}

func TestASeriesStaysIfTheDestinationHasNoJournal(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, backend, _ string) {
		from, memory := tarrytest.Open(t, namespace(t, backend)), tarrytest.Open(t, "memory://")
		series := tarrytest.Schedule(t, from, tarry.Task{ID: "report", Repeat: "@every 1h", Payload: []byte("sales")})
		for _, broker := range []string{"rabbitmq", "rocketmq"} {
			_, err := tarry.Move(t.Context(), from, tarrytest.Open(t, plainNamespace(t, broker)))
			if !errors.Is(err, tarry.ErrInvalid) || !strings.Contains(err.Error(), `"report"`) || !strings.Contains(err.Error(), "journal=true") {
				t.Errorf("to %s: got %v, want an ErrInvalid that names the series and the parameter", broker, err)
			}
		}
		_, err := tarry.Move(t.Context(), from, memory)
		tarrytest.Must(t, err)
		got, err := tarry.Get(t.Context(), memory, "", series.ID)
		if err != nil || got.Repeat != series.Repeat || !got.At.Equal(series.At) || string(got.Payload) != "sales" {
			t.Errorf("the source had %+v, %v; want %+v", got, err, series)
		}
	})
}
