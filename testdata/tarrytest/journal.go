package tarrytest

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/journal"
)

// JournalCases are those of the conformance suite whose tasks take another path with the journal.
var JournalCases = []string{
	"NeverEarly", "NeverLost", "DeadWorker", "Once", "AnyDelay", "Bytes", "Retry", "Snooze", "Dead", "Shutdown", "QuietDeploy",
	"SharedBacklog", "Cancel", "Replace", "ExactCancel", "DeadTasks", "Accuracy",
	"Series", "SeriesDeclared", "SeriesChanged", "SeriesDead", "Pause", "RateLimit",
}

// A Journaled is a new namespace on a broker that has a journal, with a view of its insides.
type Journaled struct {
	URL string // without journal=true

	// Open returns a backend with the journal and a horizon, and the function with which
	// it stores tasks before their marks.
	Open func(horizon time.Duration, log *Log) (backend.Backend, *journal.Journal, journal.Store)
	// Delete deletes the default queue's journal, as an operator might.
	Delete func()
}

// The horizon of the tests that outlive it, and the delay of a task that a test must change first.
const shortHorizon, margin = 2 * time.Second, 3 * time.Second

const missingMarks = "marks are missing from the journal"

// Journal runs what tarry asks of the journal on each broker.
func Journal(t *testing.T, namespace func(*testing.T) Journaled) {
	var running sync.WaitGroup
	for name, test := range map[string]func(journalTest){
		"WithoutTheParameter":       journalTest.withoutTheParameter,
		"CancelWithNoWorker":        journalTest.cancelWithNoWorker,
		"CancelThenScheduleAgain":   journalTest.cancelThenScheduleAgain,
		"TwoProcessesReplaceOneID":  journalTest.twoProcessesReplaceOneID,
		"CancelJustBeforeDue":       journalTest.cancelJustBeforeDue,
		"CancelDuringABackoff":      journalTest.cancelDuringABackoff,
		"ProducerDiesBeforeItsMark": journalTest.producerDiesBeforeItsMark,
		"MarkComesAfterTheHandler":  journalTest.markComesAfterTheHandler,
		"TaskOutlivesHorizons":      journalTest.taskOutlivesHorizons,
		"OutageOutlastsTheHorizon":  journalTest.outageOutlastsTheHorizon,
		"LargeSeriesDeclaredAgain":  journalTest.largeSeriesDeclaredAgain,
		"HopsGoOnInAPause":          journalTest.hopsGoOnInAPause,
		"DeletedWithNoWorker":       func(j journalTest) { j.deleted(false) },
		"DeletedUnderAWorker":       func(j journalTest) { j.deleted(true) },
		"DisplacedRetryIsDropped":   func(j journalTest) { DisplacedRetryIsDropped(j.T, With(j.URL, "journal=true")) },
	} {
		running.Go(func() { t.Run(name, func(t *testing.T) { test(journalTest{t, namespace(t)}) }) }) // they mostly wait
	}
	running.Wait()
}

type journalTest struct {
	*testing.T
	Journaled
}

func (j journalTest) open(horizon time.Duration) (tarry.Scheduler, *Log) {
	log := new(Log)
	b, _, _ := j.Open(horizon, log)
	return New(j, b, log.Option()), log
}

// joined returns a worker that is taking tasks.
func (j journalTest) joined(s tarry.Scheduler, h tarry.Handler, opts ...tarry.RunOption) *Worker {
	w := Work(j, s, "", h, opts...)
	w.Await(Schedule(j, s, tarry.Task{}).ID, 1)
	return w
}

func (j journalTest) cancel(p tarry.Producer, id string) {
	j.Helper()
	Must(j, p.Cancel(j.Context(), "", id))
}

// expectPayloads waits until a time is well past, and compares what each ID has run with.
func (j journalTest) expectPayloads(s tarry.Scheduler, w *Worker, past time.Time, want map[string]string) {
	j.Helper()
	for id, payloads := range want {
		if n := len(strings.Fields(payloads)); n > 0 {
			w.Await(id, n)
		}
	}
	w.Await(Schedule(j, s, tarry.Task{Delay: max(time.Until(past), 0) + time.Second}).ID, 1)
	for id, payloads := range want {
		var got []string
		for _, d := range w.Runs(id) {
			got = append(got, string(d.Payload))
		}
		if strings.Join(got, " ") != payloads {
			j.Errorf("%q ran with %q, want %q", id, got, payloads)
		}
	}
}

func task(id, payload string, delay time.Duration) tarry.Task {
	return tarry.Task{ID: id, Payload: []byte(payload), Delay: delay}
}

func (j journalTest) withoutTheParameter() {
	plain := Open(j, j.URL)
	if err := plain.Cancel(j.Context(), "", "id"); !errors.Is(err, tarry.ErrUnsupported) || !strings.Contains(err.Error(), "journal=true") {
		j.Errorf("got %v, want an ErrUnsupported that names the parameter", err)
	}
	s, _ := j.open(0)
	Schedule(j, s, task("replaced", "old", time.Second))
	Schedule(j, s, task("replaced", "new", time.Second))
	Schedule(j, plain, task("plain", "runs", time.Second))
	j.cancel(s, "plain")
	// The worker follows the journal for the tasks that ask it to, whatever its own URL says.
	j.expectPayloads(plain, Work(j, plain, "", nil), time.Now(), map[string]string{"replaced": "new", "plain": "runs"})
}

func (j journalTest) cancelWithNoWorker() {
	s, log := j.open(0)
	generated := Schedule(j, s, task("", "old", time.Second))
	for id, delay := range map[string]time.Duration{"overdue": 0, "held": 200 * time.Millisecond, "hops": 2700 * time.Millisecond} {
		Schedule(j, s, task(id, "old", delay))
		j.cancel(s, id)
	}
	j.cancel(s, generated.ID)
	spared := Schedule(j, s, task("spared", "runs", margin))
	j.expectPayloads(s, Work(j, s, "", nil), spared.At, map[string]string{"overdue": "", "held": "", "hops": "", generated.ID: "", "spared": "runs"})
	if strings.Contains(log.String(), missingMarks) {
		j.Errorf("a whole journal was doubted: %s", log)
	}
}

func (j journalTest) cancelThenScheduleAgain() {
	s, _ := j.open(0)
	w := j.joined(s, nil)
	j.cancel(s, "again")
	old := Schedule(j, s, task("again", "old", 2*margin))
	j.cancel(s, "again")
	Schedule(j, s, task("again", "new", time.Second))
	j.expectPayloads(s, w, old.At, map[string]string{"again": "new"})
}

func (j journalTest) twoProcessesReplaceOneID() {
	const ids, rounds = 10, 10
	url := With(j.URL, "journal=true")
	var writing sync.WaitGroup
	for _, p := range []*Process{Start(j, url), Start(j, url)} {
		writing.Go(func() {
			for round := range rounds {
				for id := range ids {
					if _, err := p.Schedule(j.Context(), task(strconv.Itoa(id), strconv.Itoa(round), time.Second)); err != nil {
						j.Error(err)
					}
				}
			}
		})
	}
	writing.Wait()
	want := map[string]string{}
	for id := range ids {
		want[strconv.Itoa(id)] = strconv.Itoa(rounds - 1) // one process's last
	}
	s, _ := j.open(0)
	j.expectPayloads(s, Work(j, s, "", nil), time.Now().Add(time.Second), want)
}

// cancelJustBeforeDue aims each Cancel so that it returns about a millisecond before the due
// time, and holds the journal to those that did return before it.
func (j journalTest) cancelJustBeforeDue() {
	s, _ := j.open(0)
	other, _ := j.open(0)
	w := j.joined(s, nil)
	want, ahead, closest := map[string]string{}, 5*time.Millisecond, time.Hour
	for round := 0; len(want) < 20; round++ {
		if round == 20 {
			j.Fatalf("only %d cancels came in time", len(want))
		}
		tasks := make([]tarry.Task, 40)
		for i := range tasks {
			tasks[i] = task(fmt.Sprint(round, "-", i), "old", time.Second+time.Duration(i)*50*time.Millisecond)
		}
		tasks, err := s.ScheduleBatch(j.Context(), tasks)
		Must(j, err)
		for _, task := range tasks {
			time.Sleep(time.Until(task.At) - ahead)
			j.cancel(other, task.ID)
			if left := time.Until(task.At); left > 0 {
				want[task.ID], closest, ahead = "", min(closest, left), ahead-(left-time.Millisecond)/2
			} else {
				ahead = min(2*ahead+time.Millisecond, time.Second)
			}
		}
	}
	j.Logf("%d cancels won, the closest by %v", len(want), closest)
	j.expectPayloads(s, w, time.Now(), want)
}

func (j journalTest) cancelDuringABackoff() {
	var failed atomic.Int64
	b, _, _ := j.Open(0, new(Log))
	s := New(j, b, tarry.Observe(tarry.Observer{Attempt: func(ctx context.Context, _ tarry.Delivery) (context.Context, func(tarry.Outcome, error)) {
		return ctx, func(_ tarry.Outcome, err error) {
			if err != nil {
				failed.Add(1) // its retry is stored
			}
		}
	}}))
	w := j.joined(s, func(_ context.Context, d tarry.Delivery) error {
		if string(d.Payload) == "fails" && d.Attempt == 1 {
			return errors.New("declined")
		}
		return nil
	}, tarry.Backoff(func(int) time.Duration { return 2 * margin }))
	for _, id := range []string{"cancelled", "replaced", "spared"} {
		Schedule(j, s, task(id, "fails", 0))
	}
	Eventually(j, "three failures", func() bool { return failed.Load() >= 3 })
	j.cancel(s, "cancelled")
	Schedule(j, s, task("replaced", "new", 0))
	j.expectPayloads(s, w, time.Now().Add(2*margin), map[string]string{"cancelled": "fails", "replaced": "fails new", "spared": "fails fails"})
}

// putPausing schedules a task, and calls pause between storing it and appending its mark.
func (j journalTest) putPausing(task tarry.Task, pause func()) (done <-chan struct{}) {
	b, marks, store := j.Open(0, new(Log))
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		defer b.Close()
		at := time.Now().Add(task.Delay)
		record := backend.Record{Queue: "default", ID: task.ID, Payload: task.Payload, At: at, FirstAt: at, Attempt: 1}
		errs := marks.Put(j.Context(), []backend.Record{record}, func(ctx context.Context, records []backend.Record, stamps []*journal.Stamp) []error {
			defer pause()
			return store(ctx, records, stamps)
		})
		if errs[0] != nil {
			j.Error(errs[0])
		}
	}()
	return ended
}

// A producer that dies there has replaced nothing, and its own task runs too.
func (j journalTest) producerDiesBeforeItsMark() {
	s, log := j.open(0)
	Schedule(j, s, task("id", "old", 0))
	<-j.putPausing(task("id", "unmarked", margin), runtime.Goexit)
	j.expectPayloads(s, Work(j, s, "", nil), time.Now(), map[string]string{"id": "old unmarked"})
	if !strings.Contains(log.String(), missingMarks) {
		j.Errorf("got the log %q, want a warning", log)
	}
}

// A mark that comes so late must not drop the task that the handler has scheduled meanwhile.
func (j journalTest) markComesAfterTheHandler() {
	s, _ := j.open(0)
	rescheduled, resume := context.WithTimeout(j.Context(), Patience)
	defer resume()
	w := j.joined(s, func(ctx context.Context, d tarry.Delivery) (err error) {
		if string(d.Payload) == "first" {
			_, err = s.Schedule(ctx, task(d.ID, "second", margin))
			resume()
		}
		return err
	})
	<-j.putPausing(task("id", "first", 0), func() { <-rescheduled.Done() })
	j.expectPayloads(s, w, time.Now(), map[string]string{"id": "first second"})
}

func (j journalTest) taskOutlivesHorizons() {
	const life = 8 * shortHorizon
	s, _ := j.open(shortHorizon)
	w := j.joined(s, nil)
	generated := Schedule(j, s, task("", "old", life))
	for _, id := range []string{"spared", "early", "late", "replaced"} {
		Schedule(j, s, task(id, "old", life))
	}
	j.cancel(s, "early")
	time.Sleep(life / 2)
	Must(j, w.Stop())
	w = Work(j, s, "", nil) // the tasks' own marks are too old for it to read, unless a hop is late
	j.cancel(s, "late")
	j.cancel(s, generated.ID)
	Schedule(j, s, task("replaced", "new", time.Second))
	j.expectPayloads(s, w, generated.At, map[string]string{"spared": "old", "early": "", "late": "", generated.ID: "", "replaced": "new"})
}

func (j journalTest) outageOutlastsTheHorizon() {
	s, _ := j.open(shortHorizon)
	for _, id := range []string{"spared", "cancelled", "replaced"} {
		Schedule(j, s, task(id, "old", time.Second))
	}
	distant := Schedule(j, s, task("distant", "old", 5*shortHorizon))
	j.cancel(s, "cancelled")
	j.cancel(s, "distant")
	Schedule(j, s, task("replaced", "new", time.Second))
	time.Sleep(4 * shortHorizon)
	j.expectPayloads(s, Work(j, s, "", nil), distant.At, map[string]string{"spared": "old", "cancelled": "", "distant": "", "replaced": "new"})
}

func (j journalTest) deleted(underAWorker bool) {
	s, log := j.open(0)
	for range 500 { // so that the new journal stays shorter than the old
		j.cancel(s, "other")
	}
	var w *Worker
	if underAWorker {
		w = j.joined(s, nil)
	}
	Schedule(j, s, task("named", "runs", 2*margin))
	generated := Schedule(j, s, task("", "runs", 2*margin))
	j.Delete()
	if !underAWorker {
		w = Work(j, s, "", nil)
	}
	j.expectPayloads(s, w, time.Now(), map[string]string{"named": "runs", generated.ID: "runs"})
	if !strings.Contains(log.String(), missingMarks) {
		j.Errorf("got the log %q, want a warning", log)
	}
	// The journal is made again, and serves the tasks that follow.
	Schedule(j, s, task("later", "old", 2*margin))
	Schedule(j, s, task("later", "new", 2*margin))
	j.expectPayloads(s, w, time.Now(), map[string]string{"later": "new"})
}
