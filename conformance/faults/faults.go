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
	"strings"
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

	// Rate is in tasks a second. The default is 100.
	Rate int

	// Progress, if set, is told of each fault as it begins.
	Progress func(fault string)
}

// A Report holds what a run found.
type Report struct {
	Seed   uint64
	Tasks  int
	Faults int

	// The contract allows Repeated after a fault, and none of the others.
	Early, Lost, RanAfterCancel, Repeated int

	// Recovery is the time from kill -9 of a worker to the restart of its task.
	Recovery time.Duration

	// Warm and Final are those of a worker that is never restarted: after the
	// first round of faults, and at the end.
	Warm, Final Health

	// Violations each describe one, with the history of its ID.
	Violations []string
}

// Health is a worker's use of memory.
type Health struct {
	HeapBytes, Goroutines int
}

func (r Report) String() string {
	return fmt.Sprintf("seed %d: %d tasks, %d faults; %d early, %d lost, %d ran after a cancel, %d repeated; recovery %v; heap %d to %d KiB, goroutines %d to %d",
		r.Seed, r.Tasks, r.Faults, r.Early, r.Lost, r.RanAfterCancel, r.Repeated, r.Recovery.Round(10*time.Millisecond),
		r.Warm.HeapBytes>>10, r.Final.HeapBytes>>10, r.Warm.Goroutines, r.Final.Goroutines)
}

// Err describes the first violations, or is nil if there are none.
func (r Report) Err() error {
	if len(r.Violations) == 0 {
		return nil
	}
	return fmt.Errorf("%v\n%s", r, strings.Join(r.Violations[:min(5, len(r.Violations))], "\n"))
}

type run struct {
	Config
	scheduler tarry.Scheduler
	lease     time.Duration
	history   *history
	crew      *crew
	random    *rand.Rand
	report    Report
	unstored  atomic.Int64 // tasks whose Schedule has failed and not yet succeeded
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
	r := &run{Config: config, scheduler: s, lease: leaseOf(config.URL), history: newHistory(), random: rand.New(rand.NewPCG(config.Seed, 0))}
	r.report.Seed = config.Seed
	r.crew = &crew{url: config.URL, history: r.history}
	defer r.crew.dismiss()

	err = cmp.Or(r.scenes(ctx), ctx.Err())
	if err == nil {
		err = r.storm(ctx)
	}
	r.history.judge(&r.report, s.Capabilities())
	if err != nil {
		err = fmt.Errorf("seed %d: %w\nthe workers last logged:\n%s", config.Seed, err, r.crew.log.tail())
	} else if len(r.report.Violations) > 0 {
		r.report.Violations[0] += "\nthe workers last logged:\n" + r.crew.log.tail()
	}
	return r.report, err
}

func leaseOf(url string) time.Duration {
	u, _ := dsn.Parse(url) // Open has checked it
	_, params, _ := u.Take([]string{"lease"})
	lease, _ := backend.Params(params).Duration("lease")
	return cmp.Or(lease, backend.DefaultLease)
}

func (r *run) begin(fault string) {
	if r.report.Faults++; r.Progress != nil {
		r.Progress(fault)
	}
}

// until waits for a condition, for as long as handlers keep ending.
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
