package switching

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/testdata/tarrytest"
	"github.com/tarry-go/tarry/testdata/tarrytest/proxy"
)

func TestEveryBackendIsASourceAndADestination(t *testing.T) {
	each(t, func(t *testing.T, backend, next string) {
		const pending, dead = 1200, 80
		url := namespace(t, backend)
		from, to := tarrytest.Open(t, url), tarrytest.Open(t, namespace(t, next))
		want := fill(t, url, pending, dead)
		tarrytest.Schedule(t, from, tarry.Task{ID: "cancelled", Delay: time.Hour})
		tarrytest.Must(t, from.Cancel(t.Context(), "", "cancelled"))

		moved := tarry.MoveReport{Pending: pending, Dead: dead}
		_, _, listErr := tarry.List(t.Context(), from, "", tarry.Page{})
		switch report, err := tarry.Move(t.Context(), from, to, tarry.MoveDryRun()); {
		case listErr == nil && (err != nil || report != moved), listErr != nil && !errors.Is(err, tarry.ErrUnsupported):
			t.Errorf("the dry run returned %+v, %v", report, err)
		}
		var progress tarry.MoveReport
		report, err := tarry.Move(t.Context(), from, to, tarry.MoveProgress(func(r tarry.MoveReport) { progress = r }))
		if err != nil || report != moved || progress.Pending != pending {
			t.Fatalf("got %+v and %v, after the progress %+v; want %+v", report, err, progress, moved)
		}
		expectContents(t, "source", from, contents{})
		expectContents(t, "destination", to, want)
	})
}

func TestOneQueueMovesAlone(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, backend, _ string) {
		url := plainNamespace(t, backend)
		from, to := tarrytest.Open(t, url), tarrytest.Open(t, "memory://")
		stays, goes := contents{}, contents{}
		for task := range fill(t, url, 60, 12) {
			if strings.Contains(task, queues[1]) {
				goes[task]++
			} else {
				stays[task]++
			}
		}
		_, err := tarry.Move(t.Context(), from, to, tarry.MoveQueues(queues[1]))
		tarrytest.Must(t, err)
		expectContents(t, "source", from, stays)
		expectContents(t, "destination", to, goes)
	})
}

func TestANamespaceIsNotMovedOntoItself(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, backend, _ string) {
		url := namespace(t, backend)
		from, want := tarrytest.Open(t, url), fill(t, url, 24, 12)
		for _, same := range []string{url, strings.Replace(url, "127.0.0.1", "localhost", 1)} {
			if _, err := tarry.Move(t.Context(), from, tarrytest.Open(t, same)); !errors.Is(err, tarry.ErrInvalid) {
				t.Errorf("got %v, want ErrInvalid", err)
			}
		}
		// Another namespace of the same server is not the same.
		to := tarrytest.Open(t, namespace(t, backend))
		_, err := tarry.Move(t.Context(), from, to)
		tarrytest.Must(t, err)
		expectContents(t, "destination", to, want)
	})
}

func TestAMoveThatWasKilledCanBeRunAgain(t *testing.T) {
	each(t, func(t *testing.T, backend, _ string) {
		const pending = 6000
		fromURL, toURL := namespace(t, backend), namespace(t, "postgres")
		from, to := tarrytest.Open(t, fromURL), tarrytest.Open(t, toURL)
		want := fill(t, fromURL, pending, 200)
		slow, slowURL := proxy.Before(t, toURL)
		tarrytest.Must(t, slow.Delay(100*time.Millisecond))
		mover, ended := tarrytest.Start(t, fromURL), make(chan error)
		go func() { ended <- mover.Move(slowURL) }()
		tarrytest.Eventually(t, "a task that is not due to arrive", func() bool {
			stats, err := tarry.Stats(t.Context(), to, "")
			tarrytest.Must(t, err)
			return stats.Pending > stats.Overdue+pending/20
		})
		mover.Kill()
		if err := <-ended; err == nil {
			t.Fatal("the move ended before it was killed")
		}
		report, err := tarry.Move(t.Context(), from, to)
		if err != nil || report.Pending == 0 || report.Conflicts+report.Left > 0 {
			t.Fatalf("got %+v, %v", report, err)
		}
		expectContents(t, "source", from, contents{})
		// A store charges an attempt for a due task that was claimed when its claimant died.
		got, _ := empty(t, to)
		for task := range want {
			if charged := task[:len(task)-1] + string(task[len(task)-1]+1); got[task] != 1 && (got[charged] != 1 || !from.Capabilities().ExactCancel) {
				t.Fatalf("the destination lacks %s", task)
			}
		}
		if len(got) != len(want) {
			t.Errorf("the destination has %d tasks, want %d", len(got), len(want))
		}
	})
}

func TestADestinationThatGoesDownLosesNothing(t *testing.T) {
	each(t, func(t *testing.T, backend, _ string) {
		fromURL, toURL := namespace(t, backend), namespace(t, "postgres")
		want := fill(t, fromURL, 2400, 60)
		p, proxied := proxy.Before(t, toURL)
		from, to := tarrytest.Open(t, fromURL), tarrytest.Open(t, proxied)

		// It stays down for longer than the first move waits, and comes back during the second.
		goDown := sync.OnceFunc(p.Cut)
		_, err := tarry.Move(t.Context(), from, to, tarry.MovePatience(2*time.Second), tarry.MoveProgress(func(r tarry.MoveReport) {
			if r.Pending > 0 {
				goDown()
			}
		}))
		if err == nil || !strings.Contains(err.Error(), "no task is lost") {
			t.Fatalf("got %v, want it to give up", err)
		}
		mended := make(chan error)
		time.AfterFunc(2*time.Second, func() { mended <- p.Mend(t.Context()) })
		_, err = tarry.Move(t.Context(), from, to)
		tarrytest.Must(t, errors.Join(err, <-mended))
		expectContents(t, "source", from, contents{})
		expectContents(t, "destination", to, want)
	})
}

// It follows the manual's steps, while tasks fall due all along.
func TestALiveSwitchRunsEachTaskOnce(t *testing.T) {
	each(t, func(t *testing.T, backend, next string) {
		from, to := tarrytest.Open(t, namespace(t, backend)), tarrytest.Open(t, namespace(t, next))
		oldWorker := tarrytest.Work(t, from, "", nil)
		oldWorker.Await(tarrytest.Schedule(t, from, tarry.Task{}).ID, 1)
		newWorker := tarrytest.Work(t, to, "", nil)
		newWorker.Await(tarrytest.Schedule(t, to, tarry.Task{}).ID, 1)
		tasks := make([]tarry.Task, 400)
		for i := range tasks {
			tasks[i] = tarry.Task{ID: fmt.Sprint(i), Delay: time.Duration(i) * 50 * time.Millisecond}
		}
		tasks, err := from.ScheduleBatch(t.Context(), tasks)
		tarrytest.Must(t, err)

		ctx, giveUp := context.WithTimeout(t.Context(), 2*tarrytest.Patience)
		defer giveUp()
		_, err = tarry.Move(ctx, from, to, tarry.MoveProgress(func(r tarry.MoveReport) {
			if strings.Contains(r.WaitingFor, "workers") {
				tarrytest.Must(t, oldWorker.Stop())
			}
		}))
		tarrytest.Must(t, errors.Join(err, oldWorker.Stop()))
		if report, err := tarry.Move(ctx, from, to); err != nil || report.Left > 0 {
			t.Fatalf("the last move returned %+v, %v", report, err)
		}
		if repeats := tarrytest.AwaitAll(t, tasks, oldWorker, newWorker); repeats > 0 {
			t.Errorf("%d tasks ran twice", repeats)
		}
		if last := tasks[len(tasks)-1]; len(newWorker.Runs(last.ID)) == 0 {
			t.Errorf("the last task did not run at the destination")
		}
	})
}
