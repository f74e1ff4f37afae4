package tarry_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	_ "time/tzdata"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/backend/memory"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

const day = 24 * time.Hour

// runFor returns the deliveries of a series in some time.
func runFor(t *testing.T, task tarry.Task, d time.Duration) []tarry.Delivery {
	s := tarrytest.New(t, memory.New())
	task = tarrytest.Schedule(t, s, task)
	w := tarrytest.Work(t, s, "", nil)
	time.Sleep(d)
	return w.Runs(task.ID)
}

func TestAYearOfDailyRunsAcrossClockChanges(t *testing.T) {
	for _, c := range []struct{ zone, rule, usual, skipped string }{
		{"Europe/Berlin", "30 2 * * *", "02:30", "03:00"},
		{"America/New_York", "30 2 * * *", "02:30", "03:00"},
		{"America/New_York", "30 1 * * *", "01:30", ""},
		{"America/Santiago", "@daily", "00:00", "01:00"},
		{"America/Santiago", "30 23 * * *", "23:30", ""},
		{"Australia/Lord_Howe", "15 2 * * *", "02:15", "02:30"},
		{"Australia/Lord_Howe", "45 1 * * *", "01:45", ""},
	} {
		synctest.Test(t, func(t *testing.T) {
			zone, err := time.LoadLocation(c.zone)
			tarrytest.Must(t, err)
			time.Sleep(time.Until(time.Date(2027, 1, 1, 0, 0, 0, -1, zone)))
			runs := runFor(t, tarry.Task{Repeat: "CRON_TZ=" + c.zone + " " + c.rule}, 365*day-time.Second)
			var unusual []string
			for i, r := range runs {
				at := r.At.In(zone)
				if at.YearDay() != i+1 {
					t.Fatalf("%+v: run %d was at %v", c, i+1, at)
				} else if clock := at.Format("15:04"); clock != c.usual {
					unusual = append(unusual, clock)
				}
			}
			if len(runs) != 365 || strings.Join(unusual, " ") != c.skipped {
				t.Errorf("%+v: got %d runs, of which those at other times were at %q", c, len(runs), unusual)
			}
		})
	}
}

func TestMonthlyFromThe31st(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var days []int
		for _, r := range runFor(t, tarry.Task{Repeat: "@every 1mo", At: time.Date(2000, 1, 31, 9, 0, 0, 0, time.UTC)}, 430*day) {
			days = append(days, r.At.UTC().Day())
		}
		if want := []int{31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31, 31, 28}; !slices.Equal(days, want) {
			t.Errorf("it ran on the days %v, want %v", days, want)
		}
	})
}

func TestAfterAWeekOfDowntimeOneOccurrenceRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := tarrytest.New(t, memory.New())
		first := tarrytest.Schedule(t, s, tarry.Task{ID: "report", Repeat: "0 2 * * *"}).At
		time.Sleep(7*day + 12*time.Hour)
		tarrytest.Schedule(t, s, tarry.Task{ID: "report", Repeat: " 0  2 * * *\n"})
		w := tarrytest.Work(t, s, "", nil)
		time.Sleep(day)
		if runs := w.Runs("report"); len(runs) != 2 || !runs[0].At.Equal(first) || !runs[1].At.Equal(first.Add(8*day)) {
			t.Errorf("got %+v, want the first that was missed, and the next night's", runs)
		}
	})
}

func TestObserversSeeOccurrencesEndAndDie(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outcomes, deaths := make(chan tarry.Outcome, 10), make(chan tarry.DeadTask, 10)
		s := tarrytest.New(t, memory.New(), tarry.Observe(tarry.Observer{
			Attempt: func(ctx context.Context, _ tarry.Delivery) (context.Context, func(tarry.Outcome, error)) {
				return ctx, func(o tarry.Outcome, _ error) { outcomes <- o }
			},
			Dead: func(_ context.Context, d tarry.DeadTask) { deaths <- d },
		}))
		tarrytest.Schedule(t, s, tarry.Task{ID: strings.Repeat("x", 255), Repeat: "@hourly"})
		results := []error{nil, tarry.Snooze(time.Minute), tarry.Permanent(errors.New("no")), nil, nil}
		w := tarrytest.Work(t, s, "", func(context.Context, tarry.Delivery) (err error) {
			err, results = results[0], results[1:]
			return err
		})
		for _, want := range []tarry.Outcome{tarry.OutcomeDone, tarry.OutcomeSnoozed, tarry.OutcomeDead, tarry.OutcomeDone} {
			if got := <-outcomes; got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		}
		dead, _, err := tarry.ListDead(t.Context(), s, "", tarry.Page{})
		tarrytest.Must(t, errors.Join(err, tarry.Revive(t.Context(), s, dead...)))
		if revived := w.Await((<-deaths).ID, 5); revived.Repeat != "" || revived.FirstAt.UTC().Hour() != 2 {
			t.Errorf("the revived occurrence was %+v", revived)
		}
	})
}

// A machine with no zone database has the same answer for a real zone.
func TestAWorkerThatLacksAZoneKeepsTheOccurrence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, now := memory.New(), time.Now()
		series := backend.Record{Queue: "default", ID: "report", Repeat: "CRON_TZ=Mars/Olympus @daily", Start: now, At: now, FirstAt: now, Attempt: 1}
		tarrytest.Must(t, errors.Join(b.Put(t.Context(), []backend.Record{series})...))
		var log tarrytest.Log
		s := tarrytest.New(t, b, log.Option())
		w := tarrytest.Work(t, s, "", nil, tarry.MaxAttempts(1))
		time.Sleep(time.Hour + time.Second)
		stored, err := tarry.Get(t.Context(), s, "", "report")
		if err != nil || stored.Attempt != 1 || !stored.FirstAt.Equal(now) || w.Distinct() > 0 {
			t.Errorf("got %+v and %v after %d runs, want the first occurrence untouched", stored, err, w.Distinct())
		}
		if text := log.String(); !strings.Contains(text, "level=ERROR") || !strings.Contains(text, "time/tzdata") {
			t.Errorf("the log does not say what to do:\n%.500s", text)
		}
	})
}

// A deathless backend fails to store dead occurrences until a time.
type deathless struct {
	backend.Backend
	backend.DeadWriter
	until time.Time
}

func (b deathless) PutDead(ctx context.Context, queue string, tasks []backend.DeadRecord) error {
	if time.Now().Before(b.until) {
		return errors.New("the connection is down")
	}
	return b.DeadWriter.PutDead(ctx, queue, tasks)
}

func TestASeriesGoesOnOnlyOnceItsDeadOccurrenceIsKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := memory.New()
		writer, _ := backend.Optional[backend.DeadWriter](b)
		s := tarrytest.New(t, deathless{b, writer, time.Now().Add(time.Minute)})
		task := tarrytest.Schedule(t, s, tarry.Task{Repeat: "@every 1h", At: time.Now()})
		fail := func(context.Context, tarry.Delivery) error { return tarry.Permanent(errors.New("no")) }
		stopped := tarrytest.Work(t, s, "", fail, tarry.Grace(0))
		time.Sleep(time.Second)
		if stopped.Stop() == nil {
			t.Error("Run did not say that it had cut an attempt short")
		}
		w := tarrytest.Work(t, s, "", fail)
		time.Sleep(30 * time.Minute)
		dead, _, err := tarry.ListDead(t.Context(), s, "", tarry.Page{})
		if runs := w.Runs(task.ID); err != nil || len(dead) != 1 || len(runs) != 1 || !runs[0].FirstAt.Equal(task.At) {
			t.Errorf("got the runs %+v, and the dead %+v, %v", runs, dead, err)
		}
	})
}

func TestRepeatNamesWhatABackendLacks(t *testing.T) {
	_, err := tarrytest.New(t, newRigged()).Schedule(t.Context(), tarry.Task{Repeat: "@daily"})
	if !errors.Is(err, tarry.ErrUnsupported) || !strings.Contains(err.Error(), "journal=true") {
		t.Errorf("got %v, want an ErrUnsupported that names the parameter", err)
	}
}

func TestAnOccurrenceKeepsItsNameThroughRevivals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := tarrytest.New(t, memory.New(), tarry.Logger(slog.New(slog.DiscardHandler)))
		series := tarrytest.Schedule(t, s, tarry.Task{ID: "report", Repeat: "@daily"})
		w := tarrytest.Work(t, s, "", func(context.Context, tarry.Delivery) error { return errors.New("no") }, tarry.MaxAttempts(1))
		time.Sleep(25 * time.Hour)
		for range 2 {
			dead, _, err := tarry.ListDead(t.Context(), s, "", tarry.Page{})
			tarrytest.Must(t, errors.Join(err, tarry.Revive(t.Context(), s, dead...)))
			time.Sleep(time.Hour)
		}
		runs := w.Runs(series.ID)
		if len(runs) != 3 || slices.ContainsFunc(runs, func(r tarry.Delivery) bool { return !r.FirstAt.Equal(series.At) }) {
			t.Errorf("got %+v, want three runs of the occurrence at %v", runs, series.At)
		}
	})
}
