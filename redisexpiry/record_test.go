package redisexpiry

import (
	"cmp"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

// A subject is one task, which a test moves by hand. Every script is sent twice.
type subject struct {
	fixture
	t        *testing.T
	s        tarry.Scheduler
	consumer backend.Consumer
}

const subjectID = "subject"

func newSubject(t *testing.T, task tarry.Task) subject {
	f := newFixture(t)
	f.client.AddHook(replay{})
	b := f.over(t, f.client, time.Hour)
	s := subject{fixture: f, t: t, s: tarrytest.New(t, b)}
	var err error
	s.consumer, err = b.Consume(t.Context(), "default")
	tarrytest.Must(t, err)
	t.Cleanup(func() { tarrytest.Must(t, s.consumer.Close()) })
	s.schedule(task)
	return s
}

func (s subject) schedule(task tarry.Task) {
	task.ID, task.At = subjectID, time.Now()
	tarrytest.Schedule(s.t, s.s, task)
}

func (s subject) claim() backend.Claim { return tarrytest.Fetch(s.t, s.consumer, 1)[0] }

func (s subject) retry(c backend.Claim, attempt int, reason string) {
	c.Attempt = attempt
	tarrytest.Must(s.t, cmp.Or(s.consumer.Settle(s.t.Context(), []backend.Outcome{{Claim: c, Action: backend.Retry, Reason: reason}})...))
}

func (s subject) lapse() {
	tarrytest.Must(s.t, s.client.ZAdd(s.t.Context(), s.key("leases"), redis.Z{Member: subjectID, Score: 1}).Err())
}

// expect checks the task, and that one of the listings agrees.
func (s subject) expect(attempt int, lastError string) tarry.StoredTask {
	s.t.Helper()
	task, err := tarry.Get(s.t.Context(), s.s, "", subjectID)
	pending, _, pendingErr := tarry.List(s.t.Context(), s.s, "", tarry.Page{})
	running, _, runningErr := tarry.ListRunning(s.t.Context(), s.s, "", tarry.Page{})
	tarrytest.Must(s.t, errors.Join(err, pendingErr, runningErr))
	if len(pending)+len(running) != 1 || task.Running != (len(running) == 1) {
		s.t.Fatalf("%+v is listed as pending in %v and running in %v", task, pending, running)
	}
	for _, got := range append(append(pending, running...), task) {
		if got.Attempt != attempt || got.LastError != lastError {
			s.t.Errorf("got attempt %d after %q, want %d after %q", got.Attempt, got.LastError, attempt, lastError)
		}
	}
	return task
}

func TestLastErrorFollowsItsTask(t *testing.T) {
	s := newSubject(t, tarry.Task{Repeat: "@daily"})
	s.retry(s.claim(), 2, strings.Repeat("€", 1000))
	s.expect(2, strings.Repeat("€", 500/3))

	const reason = "503: try later"
	s.retry(s.claim(), 3, reason)
	c := s.claim()
	s.expect(3, reason)
	tarrytest.Settle(t, s.consumer, c, backend.Extend)
	tarrytest.Settle(t, s.consumer, c, backend.Release)
	s.retry(s.claim(), 3, "") // a snooze
	s.schedule(tarry.Task{Repeat: "@daily"})
	s.expect(3, reason)

	s.claim()
	s.lapse()
	s.expect(4, reason)
	c = s.claim()
	s.expect(4, reason)
	s.retry(c, 1, "") // the next occurrence
	s.expect(1, "")
	s.retry(s.claim(), 2, "")
	s.expect(2, "")
}

func TestLastErrorGoesWithItsTask(t *testing.T) {
	for name, end := range map[string]func(subject){
		"done":    func(s subject) { tarrytest.Settle(s.t, s.consumer, s.claim(), backend.Done) },
		"dead":    func(s subject) { tarrytest.Settle(s.t, s.consumer, s.claim(), backend.Dead) },
		"replace": func(s subject) { s.schedule(tarry.Task{}) },
		"cancel":  func(s subject) { tarrytest.Must(s.t, s.s.Cancel(s.t.Context(), "", subjectID)) },
		"purge": func(s subject) {
			_, err := tarry.Purge(s.t.Context(), s.s, "")
			tarrytest.Must(s.t, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSubject(t, tarry.Task{})
			s.retry(s.claim(), 2, "declined")
			end(s)
			if left := s.client.HGetAll(t.Context(), s.key("claims")).Val(); len(left) > 0 {
				t.Errorf("%q was left", left)
			}
		})
	}
}

func TestDeclarationKeepsTheClaimAndOutlastsItsOutcome(t *testing.T) {
	s := newSubject(t, tarry.Task{Repeat: "@daily", Payload: []byte("old")})
	c := s.claim()
	if _, err := s.s.Schedule(t.Context(), tarry.Task{ID: subjectID, Repeat: "@daily", IfExists: tarry.Keep}); !errors.Is(err, tarry.ErrExists) {
		t.Errorf("Keep: got %v, want ErrExists", err)
	}
	_, err := s.s.ScheduleBatch(t.Context(), []tarry.Task{{ID: subjectID, Repeat: "@daily", Payload: []byte("new")}, {ID: "beside"}})
	tarrytest.Must(t, errors.Join(err, s.s.Cancel(t.Context(), "", "beside")))
	c.FirstAt = c.FirstAt.Add(-time.Hour)
	s.retry(c, 2, "")
	if next := s.claim(); string(next.Payload) != "new" || next.Attempt != 2 || !next.FirstAt.Equal(c.FirstAt) || !next.Start.Equal(c.Start) {
		t.Errorf("got %+v, want %+v with the new payload", next.Record, c.Record)
	}
}

func TestRescheduleTakesALapsedTaskBack(t *testing.T) {
	s, at := newSubject(t, tarry.Task{}), time.Now().Add(time.Hour)
	s.retry(s.claim(), 2, "declined")
	c := s.claim()
	if err := tarry.Reschedule(t.Context(), s.s, "", subjectID, at); !errors.Is(err, tarry.ErrRunning) {
		t.Errorf("got %v, want ErrRunning", err)
	}
	s.lapse()
	tarrytest.Must(t, tarry.Reschedule(t.Context(), s.s, "", subjectID, at))
	tarrytest.Settle(t, s.consumer, c, backend.Done) // too late
	if task := s.expect(3, "declined"); task.Running || !task.At.Equal(at) || !task.FirstAt.Equal(c.FirstAt) {
		t.Errorf("got %+v, want it pending at %v, and first due at %v", task, at, c.FirstAt)
	}
}

func TestSeriesTakeLittleMoreMemory(t *testing.T) {
	f := newFixture(t)
	s := tarrytest.Open(t, f.url)
	size := func(queue, rule string) (bytes int64) {
		tarrytest.ScheduleMany(t, s, 2000, tarry.Task{Queue: queue, Delay: time.Hour, Repeat: rule})
		for _, name := range []string{"tasks", "due"} {
			bytes += f.client.MemoryUsage(t.Context(), queuePrefix(f.namespace, queue)+name, 0).Val()
		}
		return bytes
	}
	if plain, series := size("a", ""), size("b", "0 2 * * *"); plain == 0 || float64(series) > 1.3*float64(plain) {
		t.Errorf("series take %d bytes, and as many other tasks %d", series, plain)
	} else {
		t.Logf("series take %.2f times the memory", float64(series)/float64(plain))
	}
}
