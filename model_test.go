package tarry_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend/memory"
)

const modelAttempts = 3

func modelBackoff(attempt int) time.Duration { return time.Duration(attempt) * 7 * time.Millisecond }

// A task's payload is a script: one letter for what each run of it does.
const (
	succeed = 'k'
	fail    = 'f'
	explode = 'p'
	snooze  = 's'
	giveUp  = 'g'
)

// A model is the contract with no concurrency: a map of pending tasks, and the
// runs that they must lead to.
type model struct {
	now     time.Time
	working bool
	pending map[string]*modelTask
	runs    []string
}

type modelTask struct {
	version, script string
	at              time.Time
	attempt         int
}

func describeRun(id, version string, attempt int, due, started time.Time) string {
	return fmt.Sprint(id, " v", version, " attempt ", attempt, " due ", due.UnixNano(), " started ", started.UnixNano())
}

func (m *model) advance(d time.Duration) {
	from := m.now
	m.now = m.now.Add(d)
	for id, task := range m.pending {
		for m.working && m.pending[id] != nil && !task.at.After(m.now) {
			started := task.at
			if started.Before(from) {
				started = from
			}
			m.runs = append(m.runs, describeRun(id, task.version, task.attempt, task.at, started))
			step := task.script[0]
			task.script = task.script[1:]
			switch {
			case step == snooze:
				task.at = started.Add(5 * time.Millisecond)
			case (step == fail || step == explode) && task.attempt < modelAttempts:
				task.at = started.Add(modelBackoff(task.attempt))
				task.attempt++
			default:
				delete(m.pending, id)
			}
		}
	}
}

// A subject is the real scheduler, with a handler that follows scripts.
type subject struct {
	tarry.Scheduler
	stop func()

	mu    sync.Mutex
	steps map[string]int // by version
	runs  []string
}

func (s *subject) handle(_ context.Context, d tarry.Delivery) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	version := d.Headers["version"]
	s.runs = append(s.runs, describeRun(d.ID, version, d.Attempt, d.At, time.Now()))
	s.steps[version]++
	switch d.Payload[s.steps[version]-1] {
	case fail:
		return errFault
	case explode:
		panic(errFault)
	case snooze:
		return tarry.Snooze(5 * time.Millisecond)
	case giveUp:
		return tarry.Permanent(errFault)
	}
	return nil
}

func (s *subject) start(t *rapid.T, workers, concurrency int) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			opts := []tarry.RunOption{tarry.Concurrency(concurrency), tarry.MaxAttempts(modelAttempts), tarry.Backoff(modelBackoff)}
			if err := s.Run(ctx, "", s.handle, opts...); err != nil {
				t.Error(err)
			}
		})
	}
	s.stop = func() {
		cancel()
		running.Wait()
	}
}

// TestEngineAgainstModel prints its seed when it fails; -rapid.seed repeats it.
func TestEngineAgainstModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { rapid.SyncTest(t, checkAgainstModel) })
}

func checkAgainstModel(t *rapid.T) {
	scheduler, err := tarry.New(memory.New(), tarry.Logger(slog.New(slog.DiscardHandler)))
	if err != nil {
		t.Fatal(err)
	}
	s := &subject{Scheduler: scheduler, steps: map[string]int{}, stop: func() {}}
	defer s.Close()
	defer func() { s.stop() }()
	m := &model{now: time.Now(), pending: map[string]*modelTask{}}
	ids, spans := rapid.SampledFrom([]string{"a", "b", "c", "d"}), rapid.Int64Range(0, int64(30*time.Millisecond))
	expect := func(err, want error) {
		if !errors.Is(err, want) {
			t.Fatalf("got %v, want %v", err, want)
		}
	}
	versions := 0

	t.Repeat(map[string]func(*rapid.T){
		"schedule": func(t *rapid.T) {
			versions++
			task := tarry.Task{
				ID:       ids.Draw(t, "id"),
				Payload:  append([]byte(rapid.StringMatching(`[fpsg]{0,5}`).Draw(t, "script")), succeed),
				Headers:  map[string]string{"version": fmt.Sprint(versions)},
				Delay:    time.Duration(spans.Draw(t, "delay")),
				IfExists: rapid.SampledFrom([]tarry.IfExists{0, tarry.Replace, tarry.Keep}).Draw(t, "ifExists"),
			}
			_, err := s.Schedule(context.Background(), task)
			if task.IfExists == tarry.Keep && m.pending[task.ID] != nil {
				expect(err, tarry.ErrExists)
				return
			}
			expect(err, nil)
			m.pending[task.ID] = &modelTask{fmt.Sprint(versions), string(task.Payload), m.now.Add(task.Delay), 1}
		},
		"cancel": func(t *rapid.T) {
			id, want := ids.Draw(t, "id"), error(nil)
			if m.pending[id] == nil {
				want = tarry.ErrNotFound
			}
			expect(s.Cancel(context.Background(), "", id), want)
			delete(m.pending, id)
		},
		"wait": func(t *rapid.T) {
			d := time.Duration(spans.Draw(t, "span"))
			time.Sleep(d)
			m.advance(d)
		},
		"restart": func(t *rapid.T) {
			s.stop()
			workers := rapid.IntRange(0, 3).Draw(t, "workers")
			s.start(t, workers, rapid.IntRange(1, 3).Draw(t, "concurrency"))
			m.working = workers > 0
		},
		"": func(t *rapid.T) {
			synctest.Wait()
			m.advance(0)
			s.mu.Lock()
			defer s.mu.Unlock()
			if got, want := slices.Sorted(slices.Values(s.runs)), slices.Sorted(slices.Values(m.runs)); !slices.Equal(got, want) {
				t.Fatalf("the scheduler ran\n%q\nand the model\n%q", got, want)
			}
		},
	})
}
