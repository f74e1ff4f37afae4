package upgrade

import (
	"bytes"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tarry-go/tarry"
	_ "github.com/tarry-go/tarry/backend/all"
	"github.com/tarry-go/tarry/test/internal/release"
	"github.com/tarry-go/tarry/test/internal/release/driver"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

const concurrency = 8

var backends = []string{"rocketmq", "kafka", "rabbitmq", "sqlite", "postgres", "mysql", "redis"}

func TestReleases(t *testing.T) {
	today := release.Today(t)
	for _, commit := range release.Commits {
		t.Run(commit, func(t *testing.T) {
			old := release.Build(t, commit)
			for _, backend := range backends {
				t.Run(backend, func(t *testing.T) {
					t.Parallel()
					// They mostly wait, so they take no turn of -parallel.
					var running sync.WaitGroup
					running.Go(func() { t.Run("upgrade", func(t *testing.T) { handOver(t, namespace(t, backend), old, today) }) })
					running.Go(func() { t.Run("rollback", func(t *testing.T) { handOver(t, namespace(t, backend), today, old) }) })
					running.Go(func() { t.Run("shared", func(t *testing.T) { share(t, namespace(t, backend), old, today) }) })
					running.Wait()
				})
			}
		})
	}
}

func namespace(t *testing.T, backend string) string {
	url := "sqlite:" + filepath.Join(t.TempDir(), "tasks.db")
	if backend != "sqlite" {
		url = tarrytest.Server(t, backend)
	}
	url, _ = tarrytest.Isolate(t, tarrytest.With(url, "lease=3s"))
	return url
}

// newTask returns a task whose every part is binary.
func newTask(name string, delay time.Duration) tarry.Task {
	const binary = "\x00\xff\xfe'\"\\ é "
	return tarry.Task{
		ID: name + binary, Payload: []byte(binary + name), Headers: map[string]string{binary: name + binary, "empty": ""},
		At: time.Now().Round(0).Add(delay),
	}
}

// telling has one version's workers do something other than succeed.
func telling(version, what string, task tarry.Task) tarry.Task {
	task.Headers[what] = version
	return task
}

func expectWhole(t *testing.T, got tarry.Delivery, want tarry.Task) {
	t.Helper()
	if got.ID != want.ID || !bytes.Equal(got.Payload, want.Payload) || !maps.Equal(got.Headers, want.Headers) ||
		!got.FirstAt.Equal(want.At) || got.At.Before(want.At) {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

// expectSound checks that each start is of one of the tasks, whole and not early.
func expectSound(t *testing.T, starts []driver.Start, tasks []tarry.Task) {
	t.Helper()
	for _, s := range starts {
		i := slices.IndexFunc(tasks, func(task tarry.Task) bool { return task.ID == s.ID })
		if i < 0 {
			t.Errorf("%q ran, and should not have", s.ID)
			continue
		}
		expectWhole(t, s.Delivery, tasks[i])
		if s.Time.Before(s.At) {
			t.Errorf("%q started %v early", s.ID, s.At.Sub(s.Time))
		}
	}
}

// awaitSuccess waits until each task has succeeded on one of the workers.
func awaitSuccess(t *testing.T, tasks []tarry.Task, workers ...*release.Process) {
	t.Helper()
	owed := map[string]bool{}
	for _, task := range tasks {
		owed[task.ID] = true
	}
	for deadline := time.Now().Add(2 * tarrytest.Patience); len(owed) > 0; time.Sleep(pause) {
		for _, s := range startsOf(workers...) {
			if !s.Failed {
				delete(owed, s.ID)
			}
		}
		if len(owed) > 0 && time.Now().After(deadline) {
			t.Fatalf("lost: %q", slices.Sorted(maps.Keys(owed)))
		}
	}
}

// awaitDead returns the first page of dead tasks, once there is one.
func awaitDead(t *testing.T, s tarry.Scheduler) (dead []tarry.DeadTask) {
	t.Helper()
	eventually(t, "a task to be dead", func() bool {
		var err error
		dead, _, err = tarry.ListDead(t.Context(), s, "", tarry.Page{})
		tarrytest.Must(t, err)
		return len(dead) > 0
	})
	return dead
}

func startsOf(workers ...*release.Process) (starts []driver.Start) {
	for _, w := range workers {
		starts = append(starts, w.Starts()...)
	}
	return starts
}

const pause = 200 * time.Millisecond

// eventually asks less often than tarrytest's, since each question is a remote call.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	tarrytest.Eventually(t, what, func() bool {
		time.Sleep(pause)
		return holds()
	})
}
