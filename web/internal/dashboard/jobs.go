package dashboard

import (
	"cmp"
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/web/internal/inspect"
	"github.com/tarry-go/tarry/web/internal/problem"
)

// shownFor is how long a job's outcome stays on its queue's page.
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

// progress is how far a job has come.
type progress struct {
	Verb        string // such as "revived"
	Total, Done int
	Err         error
	Ended       time.Time
}

func newJobs(s tarry.Scheduler, changed func()) *jobs {
	j := &jobs{scheduler: s, changed: changed, busy: map[string]bool{}, latest: map[string]progress{}}
	j.life, j.stop = context.WithCancel(context.Background())
	return j
}

func (j *jobs) close() {
	j.mu.Lock()
	j.stop()
	j.mu.Unlock()
	j.running.Wait()
}

func (j *jobs) reserve(queue string) (release func(), err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.life.Err() != nil {
		return nil, tarry.ErrClosed
	}
	if j.busy[queue] {
		return nil, problem.Problem{Status: http.StatusConflict, Code: "running", Message: "dead tasks of this queue are being revived or discarded; try again when that has ended"}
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

func (j *jobs) start(queue string, a deadAction, f inspect.Filter) (finished <-chan struct{}, err error) {
	release, err := j.reserve(queue)
	if err != nil {
		return nil, err
	}
	p, done := progress{Verb: a.done}, make(chan struct{})
	j.publish(queue, p)
	go func() {
		defer close(done)
		defer release()
		// They are all chosen first, or one that died again would be revived for ever.
		chosen, err := inspect.SelectDead(j.life, j.scheduler, queue, f)
		if err == nil {
			p.Total = len(chosen.Keys)
			j.publish(queue, p)
			err = chosen.Each(j.life, j.scheduler, queue, func(tasks []tarry.DeadTask) error {
				n, failure := a.apply(j.life, j.scheduler, tasks...)
				p.Done, p.Err = p.Done+n, cmp.Or(p.Err, failure)
				j.publish(queue, p)
				if isFault(failure) {
					return failure
				}
				return nil
			})
		}
		p.Err, p.Ended = cmp.Or(err, p.Err), time.Now()
		j.changed()
		j.publish(queue, p)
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
	if !ok || !p.Ended.IsZero() && time.Since(p.Ended) > shownFor {
		return nil
	}
	return &p
}
