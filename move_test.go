package tarry_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/backend/memory"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

// A destination is a rigged backend that keeps its optional interfaces.
type destination struct{ *rigged }

func (d destination) Unwrap() backend.Backend { return d.Backend }

func newPair(t *testing.T) (from, to tarry.Scheduler, hooks *rigged) {
	hooks = newRigged()
	return tarrytest.New(t, memory.New()), tarrytest.New(t, destination{hooks}), hooks
}

func later(id, payload string, hours int) tarry.Task {
	return tarry.Task{ID: id, Payload: []byte(payload), Delay: time.Duration(hours) * time.Hour}
}

func expectMove(t *testing.T, from, to tarry.Scheduler, want tarry.MoveReport) {
	t.Helper()
	if got, err := tarry.Move(t.Context(), from, to); err != nil || got != want {
		t.Errorf("got %+v and %v, want %+v", got, err, want)
	}
}

func expectPending(t *testing.T, s tarry.Scheduler, payloads ...string) {
	t.Helper()
	tasks, _, err := tarry.List(t.Context(), s, "", tarry.Page{})
	var got []string
	for _, task := range tasks {
		got = append(got, string(task.Payload))
	}
	if err != nil || !slices.Equal(got, payloads) {
		t.Errorf("got %q and %v, want %q", got, err, payloads)
	}
}

func TestAMoveOverwritesNothingAndKeepsWhatMayBeNewer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from, to, _ := newPair(t)
		for _, task := range []tarry.Task{later("copied", "copy", 1), later("extended there", "old", 2), later("extended here", "perhaps new", 9)} {
			tarrytest.Schedule(t, from, task)
		}
		for _, task := range []tarry.Task{later("copied", "copy", 1), later("extended there", "new", 3), later("extended here", "perhaps old", 4)} {
			tarrytest.Schedule(t, to, task)
		}
		expectMove(t, from, to, tarry.MoveReport{Skipped: 2, Conflicts: 1})
		expectPending(t, from)
		expectPending(t, to, "copy", "new", "perhaps old")
		if dead, _, err := tarry.ListDead(t.Context(), to, "", tarry.Page{}); err != nil || len(dead) != 1 || string(dead[0].Payload) != "perhaps new" {
			t.Errorf("got the dead tasks %+v, %v", dead, err)
		}
	})
}

func TestAReplacementOfATaskInTransitFollowsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from, to, hooks := newPair(t)
		tarrytest.Schedule(t, from, later("replaced", "old", 2))
		change := sync.OnceFunc(func() { tarrytest.Schedule(t, from, later("replaced", "new", 1)) })
		hooks.put = func(context.Context, []backend.Record) error {
			change()
			return nil
		}
		expectMove(t, from, to, tarry.MoveReport{Pending: 1, Skipped: 1})
		expectPending(t, from)
		expectPending(t, to, "new")
	})
}

func TestTwoMovesAtOnceLoseNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from, to, hooks := newPair(t)
		tarrytest.Schedule(t, from, later("id", "only", 1))
		overtaken := false
		hooks.put = func(context.Context, []backend.Record) error {
			if !overtaken {
				overtaken = true
				expectMove(t, from, to, tarry.MoveReport{Pending: 1})
			}
			return nil
		}
		expectMove(t, from, to, tarry.MoveReport{Skipped: 1})
		expectPending(t, to, "only")
	})
}

func TestTasksThatRunWhileTheDestinationIsDownAreNotCopiedAfterwards(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from, to, hooks := newPair(t)
		w := tarrytest.Work(t, from, "", nil)
		tarrytest.Schedule(t, from, tarry.Task{ID: "soon", Delay: 20 * time.Second})
		tarrytest.Schedule(t, from, later("later", "later", 1))
		hooks.put = func(context.Context, []backend.Record) error {
			if len(w.Runs("soon")) == 0 {
				return errors.New("it is down")
			}
			return nil
		}
		expectMove(t, from, to, tarry.MoveReport{Pending: 1})
		expectPending(t, to, "later")
	})
}

func TestAMoveGivesUpOnADestinationThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from, to, hooks := newPair(t)
		tarrytest.Schedule(t, from, later("", "stays", 9))
		hooks.put = func(ctx context.Context, _ []backend.Record) error {
			<-ctx.Done()
			return ctx.Err()
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		if _, err := tarry.Move(ctx, from, to, tarry.MovePatience(time.Second)); err == nil || !strings.Contains(err.Error(), "no task is lost") {
			t.Errorf("got %v, want it to give up", err)
		}
		expectPending(t, from, "stays")
	})
}

func TestAMoveEndsThoughProducersGoOnAndAHandlerRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from, to, hooks := newPair(t)
		w := tarrytest.Work(t, from, "", func(context.Context, tarry.Delivery) error {
			<-t.Context().Done()
			return nil
		})
		w.Await(tarrytest.Schedule(t, from, tarry.Task{}).ID, 1)
		tarrytest.Schedule(t, from, later("", "", 1))
		hooks.put = func(ctx context.Context, _ []backend.Record) error {
			_, err := from.Schedule(ctx, later("", "", 1))
			return err
		}
		if report, err := tarry.Move(t.Context(), from, to); err != nil || report.Left != 2 {
			t.Errorf("got %+v and %v, want the running task and the last to be left", report, err)
		}
	})
}

func TestAMoveTakesUpAQueueThatAppearsMeanwhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from, to, hooks := newPair(t)
		tarrytest.Schedule(t, from, later("", "", 1))
		appear := sync.OnceFunc(func() { tarrytest.Schedule(t, from, tarry.Task{Queue: "new"}) })
		hooks.put = func(context.Context, []backend.Record) error {
			appear()
			return nil
		}
		expectMove(t, from, to, tarry.MoveReport{Pending: 2})
	})
}

func TestARefusalEndsAMoveAtOnceAndCostsNoAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from, to, hooks := newPair(t)
		tarrytest.Schedule(t, from, tarry.Task{ID: "due"})
		hooks.put = func(context.Context, []backend.Record) error { return backend.ErrInvalid }
		began := time.Now()
		if _, err := tarry.Move(t.Context(), from, to); !errors.Is(err, tarry.ErrInvalid) || time.Since(began) > time.Second {
			t.Errorf("got %v after %v, want ErrInvalid at once", err, time.Since(began))
		}
		if task, err := tarry.Get(t.Context(), from, "", "due"); err != nil || task.Running || task.Attempt != 1 {
			t.Errorf("the source has %+v, %v", task, err)
		}
	})
}

func TestMoveChecksItsArguments(t *testing.T) {
	from, to, _ := newPair(t)
	move := func(from, to tarry.Scheduler, opts ...tarry.MoveOption) error {
		_, err := tarry.Move(t.Context(), from, to, opts...)
		return err
	}
	for text, err := range map[string]error{
		"same namespace":      move(from, from),
		"Scheduler":           move(nil, to),
		"Queue":               move(from, to, tarry.MoveQueues("a b")),
		"MovePatience":        move(from, to, tarry.MovePatience(0)),
		"cannot give up its ": move(tarrytest.New(t, newRigged()), to),
	} {
		if !errors.Is(err, tarry.ErrInvalid) && !errors.Is(err, tarry.ErrUnsupported) || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want a refusal with %q", err, text)
		}
	}
}

func TestMoveTakesTheDueTasksOfAPausedQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from, to, _ := newPair(t)
		tarrytest.Must(t, tarry.Pause(t.Context(), from, ""))
		tarrytest.Schedule(t, from, later("a", "overdue", 0))
		tarrytest.Schedule(t, from, later("b", "distant", 1))
		expectMove(t, from, to, tarry.MoveReport{Pending: 2})
		expectPending(t, to, "overdue", "distant")
	})
}

func TestMoveKeepsTheTimesOfASeriesThatTheDestinationHasDeclaredSince(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from, to, _ := newPair(t)
		first := tarrytest.Schedule(t, from, tarry.Task{ID: "bill", Repeat: "@every 1mo", Payload: []byte("old")})
		time.Sleep(29 * 24 * time.Hour)
		tarrytest.Schedule(t, to, tarry.Task{ID: "bill", Repeat: "@every 1mo", Payload: []byte("new")})
		expectMove(t, from, to, tarry.MoveReport{Pending: 1})
		if got, err := tarry.Get(t.Context(), to, "", "bill"); err != nil || !got.At.Equal(first.At) || string(got.Payload) != "new" {
			t.Errorf("got %+v and %v, want the new payload at %v", got, err, first.At)
		}
	})
}
