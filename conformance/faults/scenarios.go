package faults

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/internal/retry"
)

const (
	scenarioQueue = "scenes"
	poisonQueue   = "poison"
	seriesQueue   = "series"
	stormQueue    = "storm"
	witnessQueue  = "witness" // its worker is never killed
)

// scenarios kills a worker at known points of a task's life, with no other load.
func (r *run) scenarios(ctx context.Context) error {
	p, err := r.launcher.start(scenarioQueue)
	if err != nil {
		return err
	}
	for _, scenario := range []struct {
		name  string
		delay time.Duration
		work  time.Duration
	}{
		{"kill -9 of a worker that waits", 2500 * time.Millisecond, 0},
		{"kill -9 of a worker that holds a task", 600 * time.Millisecond, 0},
		{"kill -9 of a worker in a handler", 0, 1500 * time.Millisecond},
	} {
		if err := r.runOne(ctx, scenarioQueue, "before "+scenario.name); err != nil {
			return err
		}
		in := r.begin(scenario.name, 1)
		if err := r.schedule(ctx, scenarioQueue, scenario.name, scenario.delay, script{Version: 1, Work: scenario.work}); err != nil {
			return err
		}
		if scenario.work == 0 {
			err = retry.Sleep(ctx, 300*time.Millisecond)
		} else {
			err = r.until(ctx, "the handler to start", func() bool { return len(r.history.starts(scenario.name)) > 0 })
		}
		killed := time.Now()
		p.kill()
		in.mended = time.Now()
		var startErr error
		if p, startErr = r.launcher.start(scenarioQueue); err != nil || startErr != nil {
			return errors.Join(err, startErr)
		}
		if err := r.until(ctx, "the task of "+scenario.name, r.history.settled()); err != nil {
			return err
		}
		if starts := r.history.starts(scenario.name); scenario.work > 0 {
			r.report.Recovery = starts[len(starts)-1].Time.Sub(killed)
		}
	}
	p.kill()
	if err := r.poison(ctx); err != nil || r.Series == 0 {
		return err
	}
	return r.killAroundAnEnd(ctx)
}

func (r *run) runOne(ctx context.Context, queue, id string) error {
	if err := r.schedule(ctx, queue, id, 0, script{Version: 1}); err != nil {
		return err
	}
	return r.until(ctx, id, r.history.settled())
}

// poison has a task kill every worker that runs it. Where crashes are counted it
// must end dead, and elsewhere it must still be there for a worker that survives.
func (r *run) poison(ctx context.Context) error {
	const id, maxKills = "poison", 10
	in := r.begin("a handler that always kills its process", 1)
	if err := r.schedule(ctx, poisonQueue, id, 0, script{Version: 1, Poison: true}); err != nil {
		return err
	}
	isDead := func() bool {
		dead, _, _ := tarry.ListDead(ctx, r.scheduler, poisonQueue, tarry.Page{})
		return len(dead) > 0
	}
	for kills := 0; kills < 2 || r.CountsCrashes; kills++ {
		if kills == maxKills {
			return fmt.Errorf("a task has killed %d workers, and is not dead", kills)
		}
		p, err := r.launcher.start(poisonQueue)
		if err == nil {
			err = r.until(ctx, "the poison to work", func() bool {
				return p.hasExited() || retry.Sleep(ctx, 100*time.Millisecond) == nil && r.CountsCrashes && isDead()
			})
		}
		if err != nil {
			return err
		}
		in.mended = time.Now()
		if !p.hasExited() {
			p.kill()
			break
		}
	}
	dead, _, err := tarry.ListDead(ctx, r.scheduler, poisonQueue, tarry.Page{})
	if r.CountsCrashes && err == nil {
		err = tarry.Revive(ctx, r.scheduler, dead...)
	}
	if r.CountsCrashes && err != nil {
		return err
	}
	p, err := r.launcher.start(poisonQueue, curedVariable+"=1")
	if err != nil {
		return err
	}
	defer p.kill()
	return r.until(ctx, "the poison to run on a worker that survives it", r.history.settled())
}
