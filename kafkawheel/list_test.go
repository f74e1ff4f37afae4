package kafkawheel

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

func TestAListingKeepsTheFirstTasksThatFit(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		budget, atLeast := random.IntN(20_000), 1+random.IntN(20)
		var all, l listing
		for i := range random.IntN(300) {
			task := backend.Stored{Record: backend.Record{ID: strconv.Itoa(i), At: time.Unix(random.Int64N(50), 0), Payload: make([]byte, random.IntN(500))}}
			all.tasks = append(all.tasks, task)
			l.add(task, budget, atLeast)
			if l.bytes > budget && len(l.tasks) > atLeast {
				t.Fatalf("seed %d: it has %d bytes, over its budget of %d", seed, l.bytes, budget)
			}
		}
		all.sort()
		l.sort()
		sameID := func(a, b backend.Stored) bool { return a.ID == b.ID }
		if !slices.EqualFunc(l.tasks, all.tasks[:len(l.tasks)], sameID) || len(l.tasks) < min(atLeast, len(all.tasks)) || (l.cut == nil) != (len(l.tasks) == len(all.tasks)) {
			t.Fatalf("seed %d: it has %d of %d tasks, cut at %v, and they must be the first", seed, len(l.tasks), len(all.tasks), l.cut)
		}
	}
}

func TestAReplayThatMustSplitShowsEachLiveTaskOnceAndWritesNothing(t *testing.T) {
	t.Parallel()
	url, _ := tarrytest.Isolate(t, tarrytest.With(tarrytest.Server(t, "kafka"), "partitions=1"))
	opened, err := backend.Open(t.Context(), url, backend.Config{})
	tarrytest.Must(t, err)
	c, _ := opened.(*cluster)
	s, want := tarrytest.New(t, opened), map[string]string{}
	w := tarrytest.Work(t, s, "", nil)
	tarrytest.AwaitAll(t, tarrytest.ScheduleMany(t, s, 50, tarry.Task{ID: "done-"}), w)
	tarrytest.Must(t, w.Stop())
	for round, n := range []int{300, 200} {
		for _, task := range tarrytest.ScheduleMany(t, s, n, tarry.Task{Delay: time.Hour, Payload: fmt.Append(nil, round), ID: "task-"}) {
			want[task.ID] = string(task.Payload)
		}
	}
	for i := 0; i < 300; i += 7 {
		tarrytest.Must(t, s.Cancel(t.Context(), "", fmt.Sprint("task-", i)))
		delete(want, fmt.Sprint("task-", i))
	}

	topic, err := c.existingTasks(t.Context(), "default")
	tarrytest.Must(t, err)
	got := map[string]string{}
	r, err := c.newReplay(t.Context(), topic, "default", 0, func(task backend.Stored) { got[task.ID] += string(task.Payload) })
	tarrytest.Must(t, err)
	r.limit = 40
	tarrytest.Must(t, r.run(t.Context(), 0, 1))
	if end, err := c.logEnd(t.Context(), topic, 0); !maps.Equal(got, want) || err != nil || end != r.end {
		t.Errorf("got %v, want %v; the log went from %d to %d (%v)", got, want, r.end, end, err)
	}
}

// A move would copy them, and they would run.
func TestALaterPageLeavesOutWhatWasCancelledOrReplacedSinceTheFirst(t *testing.T) {
	t.Parallel()
	url, _ := tarrytest.Isolate(t, tarrytest.Server(t, "kafka"))
	s := tarrytest.Open(t, url)
	for i, id := range []string{"first", "cancelled", "replaced", "spared"} {
		tarrytest.Schedule(t, s, tarry.Task{ID: id, Delay: time.Duration(1+i) * time.Hour})
	}
	_, next, err := tarry.List(t.Context(), s, "", tarry.Page{Limit: 1})
	tarrytest.Must(t, err)
	tarrytest.Must(t, s.Cancel(t.Context(), "", "cancelled"))
	tarrytest.Schedule(t, s, tarry.Task{ID: "replaced", Delay: time.Minute})
	if tasks, _, err := tarry.List(t.Context(), s, "", tarry.Page{After: next}); err != nil || len(tasks) != 1 || tasks[0].ID != "spared" {
		t.Errorf("got %+v, %v", tasks, err)
	}
}
