package switching

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/backend/memory"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

// contents counts a namespace's tasks by all that a move must keep of them.
type contents map[string]int

func describe(r backend.Record) string {
	return fmt.Sprintf("%s %q %q %q %d %d %d", r.Queue, r.ID, r.Payload, r.Headers, r.At.UnixNano(), r.FirstAt.UnixNano(), r.Attempt)
}

func describeDead(r backend.DeadRecord) string {
	return fmt.Sprintf("dead %s %q %d", describe(r.Record), r.Reason, r.DiedAt.Unix())
}

var queues = []string{"default", "Orders.close:eu"}

// fill stores pending tasks that are due from an hour ago to years ahead, and dead ones.
func fill(t *testing.T, url string, pending, dead int) contents {
	b, err := backend.Open(t.Context(), url, backend.Config{Logger: tarrytest.Logger(t)})
	tarrytest.Must(t, err)
	defer b.Close()
	delays := []time.Duration{time.Hour, -time.Hour, 40 * 24 * time.Hour, 3 * time.Second, 9 * 365 * 24 * time.Hour, 90 * time.Minute}
	record := func(i int) backend.Record {
		at := time.Now().Round(0).Add(delays[i%len(delays)])
		return backend.Record{
			Queue: queues[i/len(delays)%len(queues)], ID: fmt.Sprint("\x00\xff'é ", i), Payload: fmt.Append([]byte{0, 255}, i),
			Headers: map[string]string{"\xff": "\x00", "empty": ""}, At: at, FirstAt: at.Add(-time.Minute), Attempt: 1 + i%3,
		}
	}
	stored, records := contents{}, make([]backend.Record, pending)
	for i := range records {
		records[i] = record(i)
		stored[describe(records[i])]++
	}
	for some := range slices.Chunk(records, 1000) {
		tarrytest.Must(t, cmp.Or(b.Put(t.Context(), some)...))
	}
	writer, _ := backend.Optional[backend.DeadWriter](b)
	byQueue := map[string][]backend.DeadRecord{}
	for i := range dead {
		r := backend.DeadRecord{Record: record(i), Reason: fmt.Sprint("no stock: é ", i), DiedAt: time.Now().Add(-48 * time.Hour)}
		stored[describeDead(r)]++
		byQueue[r.Queue] = append(byQueue[r.Queue], r)
	}
	for queue, tasks := range byQueue {
		tarrytest.Must(t, writer.PutDead(t.Context(), queue, tasks))
	}
	// A broker may take a moment to list a new queue.
	tarrytest.Eventually(t, "the queues", func() bool {
		listed, err := tarry.Queues(t.Context(), tarrytest.New(t, borrowed{b}))
		return err == nil && len(listed) == len(queues)
	})
	return stored
}

// A borrowed backend is not closed with its scheduler.
type borrowed struct{ backend.Backend }

func (b borrowed) Unwrap() backend.Backend { return b.Backend }
func (borrowed) Close() error              { return nil }

// empty takes everything out of a namespace, since a broker cannot list it.
func empty(t *testing.T, s tarry.Scheduler) (found contents, repeats int) {
	t.Helper()
	b := memory.New()
	report, err := tarry.Move(t.Context(), s, tarrytest.New(t, b))
	if err != nil || report.Left > 0 {
		t.Fatalf("emptying: %+v, %v", report, err)
	}
	lister, _ := backend.Optional[backend.Lister](b)
	keeper, _ := backend.Optional[backend.DeadKeeper](b)
	found = contents{}
	for _, queue := range queues {
		pending, pendingErr := lister.List(t.Context(), queue, backend.Cursor{}, 1<<30)
		dead, deadErr := keeper.ListDead(t.Context(), queue, "", 1<<30)
		tarrytest.Must(t, errors.Join(pendingErr, deadErr))
		for _, task := range pending {
			found[describe(task.Record)]++
		}
		for _, task := range dead {
			found[describeDead(task)]++
		}
	}
	return found, report.Skipped
}

// expectContents empties a namespace.
func expectContents(t *testing.T, name string, s tarry.Scheduler, want contents) {
	t.Helper()
	got, repeats := empty(t, s)
	if repeats > 0 {
		t.Errorf("the %s has %d tasks twice", name, repeats)
	}
	if maps.Equal(got, want) {
		return
	}
	t.Errorf("the %s has %d tasks, want %d", name, len(got), len(want))
	for _, difference := range []struct {
		what     string
		in, only contents
	}{{"it lacks", got, want}, {"it should not have", want, got}} {
		for task, n := range difference.only {
			if difference.in[task] != n {
				t.Errorf("for one, %s %s", difference.what, task)
				break
			}
		}
	}
}
