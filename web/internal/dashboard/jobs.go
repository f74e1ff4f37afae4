package dashboard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/web/internal/inspect"
	"github.com/tarry-go/tarry/web/internal/problem"
)

// shownFor is how long a job's success stays on its queue's page. A failure stays until the next action.
const shownFor = 5 * time.Minute

// jobs revives or discards many dead tasks in the background, since that can outlast any
// proxy's patience. A queue has one action at a time, so a double click revives nothing twice.
type jobs struct {
	scheduler tarry.Scheduler
	changed   func()
	life      context.Context
	stop      context.CancelFunc
	running   sync.WaitGroup

	mu     sync.Mutex
	busy   map[string]bool
	latest map[string]progress
}

func newJobs(s tarry.Scheduler, changed func()) *jobs {
	j := &jobs{scheduler: s, changed: changed, busy: map[string]bool{}, latest: map[string]progress{}}
	j.life, j.stop = context.WithCancel(context.Background())
	return j
}

func (j *jobs) close() error {
	j.mu.Lock()
	j.stop()
	interrupted := slices.Sorted(maps.Keys(j.busy))
	j.mu.Unlock()
	j.running.Wait()
	var errs []error
	for _, queue := range interrupted {
		if p := j.progress(queue); p != nil && p.Err != nil {
			errs = append(errs, fmt.Errorf("tarry: %d of %d dead tasks of %s were %s: %w", p.Done, p.Total, queue, p.Verb, p.Err))
		}
	}
	return errors.Join(errs...)
}

func (j *jobs) reserve(queue string) (release func(), err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.life.Err() != nil {
		return nil, tarry.ErrClosed
	}
	if j.busy[queue] {
		return nil, problem.StatusError{Status: http.StatusConflict, Code: "running", Message: "dead tasks of this queue are being revived or discarded; try again when that has ended"}
	}
	j.busy[queue] = true
	delete(j.latest, queue)
	j.running.Add(1)
	return func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		delete(j.busy, queue)
		j.running.Done()
	}, nil
}

func (j *jobs) start(queue string, a deadAction, f inspect.Filter, confirmed int) (finished <-chan struct{}, err error) {
	release, err := j.reserve(queue)
	if err != nil {
		return nil, err
	}
	work := &job{scheduler: j.scheduler, action: a, progress: progress{Verb: a.done}, report: func(p progress) { j.publish(queue, p) }}
	work.report(work.progress)
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer release()
		err := work.run(j.life, queue, f, confirmed)
		work.Err, work.Ended = cmp.Or(err, work.Err), time.Now()
		j.changed()
		work.report(work.progress)
	}()
	return done, nil
}

func (j *jobs) publish(queue string, p progress) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.latest[queue] = p
}

// progress returns nil if the queue has had no job lately.
func (j *jobs) progress(queue string) *progress {
	j.mu.Lock()
	defer j.mu.Unlock()
	p, ok := j.latest[queue]
	if !ok || p.Err == nil && !p.Ended.IsZero() && time.Since(p.Ended) > shownFor {
		return nil
	}
	return &p
}
