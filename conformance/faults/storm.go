package faults

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/tarry-go/tarry/internal/retry"
)

// faultLength lets a fault outlast the workload's calls.
const faultLength = callTimeout + time.Second

// underLoad keeps tasks coming while disturb runs, and then sees the last through.
func (r *run) underLoad(ctx context.Context, disturb func(context.Context, *fleet, *process) error) error {
	series := slices.Concat(timetable(witnessQueue, r.Series), timetable(stormQueue, r.Series))
	if err := r.declare(ctx, series, period); err != nil {
		return err
	}
	witness, err := r.startReplica(witnessQueue)
	if err != nil {
		return err
	}
	fleet := &fleet{run: r}
	if err := fleet.fill(); err != nil {
		return err
	}
	r.calm("workers joining")
	stop, loaded := make(chan struct{}), make(chan error, 1)
	go func() { loaded <- r.load(ctx, stop) }()
	err = disturb(ctx, fleet, witness)
	healed := time.Now()
	close(stop)
	if err := errors.Join(err, <-loaded, fleet.fill()); err != nil {
		return err
	}
	// The judge names whatever is still missing when this gives up.
	_ = r.until(ctx, "the last tasks", r.history.settled())
	// A task that should not run needs time to show that it does.
	shown := time.Now().Add(4 * time.Second)
	if err := errors.Join(r.watch(ctx, series, healed), retry.Sleep(ctx, time.Until(shown))); err != nil {
		return err
	}
	r.report.Final, err = witness.health()
	if r.launcher.log.sawCrash() {
		return errors.New("a worker panicked or had a data race")
	}
	return err
}

// startReplica starts a worker that declares its queue's series.
func (r *run) startReplica(queue string) (*process, error) {
	return r.launcher.start(queue, fmt.Sprint(seriesVariable, "=", r.Series))
}

// rounds makes fault after fault, in shuffled rounds.
func (r *run) rounds(ctx context.Context, fleet *fleet, witness *process) error {
	faults := slices.Concat(fleet.faults(), r.Faults)
	for began := time.Now(); r.report.Warm == (Health{}) || time.Since(began) < r.Duration || !r.hasEnough(); {
		r.random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
		for _, fault := range faults {
			if err := errors.Join(fleet.fill(), r.awaitRecovery(ctx)); err != nil {
				return err
			}
			if err := r.inflict(ctx, fault); err != nil {
				return fmt.Errorf("%s: %w", fault.Name, err)
			}
		}
		if err := r.awaitRecovery(ctx); err != nil {
			return err
		}
		if r.report.Warm == (Health{}) {
			var err error
			if r.report.Warm, err = witness.health(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *run) hasEnough() bool {
	return r.report.Faults >= r.MinFaults && r.history.tasks() >= r.MinTasks
}

// awaitRecovery waits for the failed calls to succeed, and for a second's worth of
// tasks to run.
func (r *run) awaitRecovery(ctx context.Context) error {
	enough := r.history.ends() + r.Rate
	return r.until(ctx, "tasks to run again", func() bool { return r.unstored.Load() == 0 && r.history.ends() >= enough })
}

func (r *run) inflict(ctx context.Context, fault Fault) error {
	in := r.begin(fault.Name, (teamSize+1)*concurrency) // the witness too
	defer func() { in.mended = time.Now() }()
	failedBefore := r.history.failedCalls()
	if err := fault.Begin(ctx); err != nil || fault.End == nil {
		return err
	}
	err := retry.Sleep(ctx, faultLength)
	if err == nil && fault.Refuses {
		refusing, cancel := context.WithTimeout(ctx, patience/3)
		defer cancel()
		err = r.until(refusing, "a write to fail", func() bool { return r.history.failedCalls() > failedBefore })
	}
	return errors.Join(err, fault.End(context.WithoutCancel(ctx)))
}

const teamSize = 3

// A fleet is the workers that share the storm's queue.
type fleet struct {
	*run
	workers [teamSize]*process
}

// fill replaces workers that have ended. One that starts in an outage fails to
// open, as it would in production.
func (t *fleet) fill() (err error) {
	for i, p := range t.workers {
		if err == nil && (p == nil || p.hasExited()) {
			t.workers[i], err = t.startReplica(stormQueue)
		}
	}
	return err
}

// current returns the incident that is under way.
func (t *fleet) current() *incident { return t.incidents[len(t.incidents)-1] }

// pick chooses the one worker that the current incident strikes.
func (t *fleet) pick() *process {
	p, in := t.workers[t.random.IntN(len(t.workers))], t.current()
	in.workers, in.handlers = []int{p.Pid}, concurrency
	return p
}

func (t *fleet) faults() []Fault {
	return []Fault{
		{Name: "kill -9 of a worker", Begin: func(context.Context) error {
			t.pick().kill()
			return nil
		}},
		{Name: "SIGSTOP of a worker past its lease", Begin: func(ctx context.Context) error {
			p := t.pick()
			if err := suspend(p.Process); err != nil && !p.hasExited() {
				return err
			}
			err := retry.Sleep(ctx, t.lease+2*time.Second)
			_ = resume(p.Process) // it may have ended before it was stopped
			return err
		}},
		{Name: "a rolling restart", Begin: t.restartEach},
	}
}

func (t *fleet) restartEach(ctx context.Context) error {
	in := t.current()
	in.graceful = true
	for _, p := range t.workers {
		in.workers = append(in.workers, p.Pid)
		_ = p.Signal(syscall.SIGTERM) // it may have ended already
		if err := errors.Join(t.awaitExit(ctx, p), t.fill(), retry.Sleep(ctx, 500*time.Millisecond)); err != nil {
			return err
		}
	}
	return nil
}
