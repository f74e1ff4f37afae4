package dashboard

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/web/internal/inspect"
)

// A job goes in steps of about stepTime, since it can stop only between two.
const (
	stepTime = time.Second
	minStep  = 16
)

// progress is how far a job has come.
type progress struct {
	Verb        string // such as "revived"
	Total, Done int
	Err         error
	Ended       time.Time
}

// A job revives or discards the dead tasks that match a filter.
type job struct {
	progress
	scheduler tarry.Scheduler
	action    deadAction
	report    func(progress)

	step    int
	revived map[string]bool // by ID, where a second revival would replace the first
}

func (j *job) run(ctx context.Context, queue string, f inspect.Filter, confirmed int) error {
	// They are all chosen first, or one that died again would be revived for ever.
	chosen, err := inspect.SelectDead(ctx, j.scheduler, queue, f)
	if err != nil {
		return err
	}
	if j.Total = len(chosen.Keys); j.Total > confirmed { // a time of death may be in whole seconds, or by a slow clock
		return fmt.Errorf("more match now than the %s that you confirmed; ask again", number(confirmed))
	}
	j.report(j.progress)
	j.step, j.revived = minStep, map[string]bool{}
	return chosen.Each(ctx, j.scheduler, queue, func(tasks []tarry.DeadTask) error {
		if j.action.replaces(j.scheduler) {
			tasks = slices.DeleteFunc(tasks, j.isSecond)
		}
		for len(tasks) > 0 {
			n := min(j.step, len(tasks))
			if err := j.take(ctx, tasks[:n]); err != nil {
				return err
			}
			tasks = tasks[n:]
		}
		return nil
	})
}

// isSecond leaves a task dead as a store would, if its ID has just been revived.
func (j *job) isSecond(t tarry.DeadTask) bool {
	if t.Repeat != "" {
		return false // an occurrence is revived under an ID of its own
	}
	if j.revived[t.ID] {
		j.Err = cmp.Or(j.Err, errStaysDead)
		return true
	}
	j.revived[t.ID] = true
	return false
}

// take does one step, and sizes the next.
func (j *job) take(ctx context.Context, tasks []tarry.DeadTask) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	began := time.Now()
	done, failure := j.action.apply(ctx, j.scheduler, tasks...)
	if took := time.Since(began); took > 2*stepTime {
		j.step = max(minStep, j.step/2)
	} else if took < stepTime && len(tasks) == j.step {
		j.step *= 2
	}
	j.Done, j.Err = j.Done+done, cmp.Or(j.Err, failure)
	j.report(j.progress)
	if isFault(failure) {
		return failure
	}
	return nil
}
