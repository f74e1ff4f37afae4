// Package faults is the tier of the conformance suite that breaks things. It runs
// a seeded workload on real worker processes while it kills and stops them, and
// while hooks do the like to the server and the network. Then it judges every
// acknowledged call and every start of a handler against the contract.
//
// The workers are the test binary itself, so the test needs:
//
//	func TestMain(m *testing.M) {
//		faults.ServeIfWorker()
//		os.Exit(m.Run())
//	}
//
// It needs Unix signals.
package faults

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/dsn"
	"github.com/tarry-go/tarry/internal/retry"
)

// patience is how long a run waits with no progress before it gives up.
const patience = 3 * time.Minute

// A Fault is something that a backend's test can do to its server or network.
type Fault struct {
	Name string
	// Begin starts the fault, and End mends it a few seconds later.
	Begin, End func(ctx context.Context) error
	// Refuses says that writes must fail meanwhile, as on a full disk.
	Refuses bool
}

// Config describes a run.
type Config struct {
	// URL names a Durable backend, in a namespace that nothing else uses. It
	// should set a lease of a few seconds.
	URL string

	// Faults are added to those that need no hook.
	Faults []Fault

	// CountsCrashes says that a task which kills its workers must end dead.
	CountsCrashes bool

	// Seed decides the workload and the order of the faults.
	Seed uint64

	// Duration is the least time to go on for. Every fault happens at least once.
	Duration time.Duration

	// MinTasks and MinFaults make it go on until it has had so many.
	MinTasks, MinFaults int

	// Rate is in tasks a second. The default is 100.
	Rate int

	// Series is how many recurring tasks run among the others, each every 2 s. Workers
	// declare them again as they start. A backend without Replace gets none.
	Series int

	// Deploys, if set, takes the place of all faults: every worker is gracefully
	// replaced so many times, while one task in a hundred lasts for SlowTask. No
	// task may repeat, and no handler may be cancelled.
	Deploys  int
	SlowTask time.Duration

	// MaxLateness, if set, bounds how late a task may first start.
	MaxLateness time.Duration

	// Progress, if set, is told of each fault as it begins.
	Progress func(fault string)
}

type run struct {
	Config
	scheduler tarry.Scheduler
	lease     time.Duration
	history   *history
	launcher  *launcher
	random    *rand.Rand
	report    Report
	incidents []*incident

	stored    atomic.Int64 // calls of Schedule that have succeeded
	unstored  atomic.Int64 // tasks whose Schedule has failed and not yet succeeded
	resending sync.Mutex   // held by the one task that tries a server that is down
}

// Run makes a run. An error means that it could not be finished; what the backend
// did wrong is in the report.
func Run(ctx context.Context, config Config) (Report, error) {
	config.Rate = cmp.Or(config.Rate, 100)
	s, err := tarry.Open(ctx, config.URL, tarry.Require(tarry.Capabilities{Durable: true}), tarry.Logger(slog.New(slog.DiscardHandler)))
	if err != nil {
		return Report{}, err
	}
	defer s.Close()
	if !s.Capabilities().Replace {
		config.Series = 0
	}
	r := &run{Config: config, scheduler: s, lease: leaseOf(config.URL), history: newHistory(), random: rand.New(rand.NewPCG(config.Seed, 0))}
	r.report.Seed = config.Seed
	r.launcher = &launcher{url: config.URL, history: r.history}
	defer r.launcher.killAll()

	r.calm("no fault")
	if config.Deploys > 0 {
		err = r.underLoad(ctx, r.deploys)
	} else if err = cmp.Or(r.scenarios(ctx), ctx.Err()); err == nil {
		err = r.underLoad(ctx, r.rounds)
	}
	j := judge{has: s.Capabilities(), lease: r.lease, incidents: r.incidents, quiet: config.Deploys > 0, maxLateness: config.MaxLateness}
	j.fill(&r.report, r.history)
	if err != nil {
		err = fmt.Errorf("seed %d: %w\nthe workers last logged:\n%s", config.Seed, err, r.launcher.log.tail())
	} else if len(r.report.Violations) > 0 {
		r.report.Violations[0] += "\nthe workers last logged:\n" + r.launcher.log.tail()
	}
	return r.report, err
}

func leaseOf(url string) time.Duration {
	u, _ := dsn.Parse(url) // Open has checked it
	_, params, _ := u.Take([]string{"lease"})
	lease, _ := backend.Params(params).Duration("lease")
	return cmp.Or(lease, backend.DefaultLease)
}

// begin notes a fault, whose workers can run so many handlers at once.
func (r *run) begin(fault string, handlers int) *incident {
	r.report.Faults++
	if r.Progress != nil {
		r.Progress(fault)
	}
	in := &incident{name: fault, began: time.Now(), handlers: handlers}
	r.incidents = append(r.incidents, in)
	return in
}

// calm notes that a stretch with no fault begins.
func (r *run) calm(name string) {
	r.incidents = append(r.incidents, &incident{name: name, began: time.Now(), graceful: true})
}

// until waits for a condition, for as long as tasks keep ending.
func (r *run) until(ctx context.Context, what string, holds func() bool) error {
	ends, since := r.history.ends(), time.Now()
	for !holds() {
		if now := r.history.ends(); now != ends {
			ends, since = now, time.Now()
		}
		if time.Since(since) > patience {
			return errors.New("gave up waiting for " + what)
		}
		if err := retry.Sleep(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}
