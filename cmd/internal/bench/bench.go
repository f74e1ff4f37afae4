// Package bench measures ways of running tasks later, all with the same seeded,
// open-loop workloads. docs/benchmarks.md has the method.
package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// A Task is what every system can schedule.
type Task struct {
	ID      string
	At      time.Time
	Payload []byte
}

// A System is one subject's empty queue.
type System interface {
	// Schedule returns once the server has acknowledged the tasks.
	Schedule(ctx context.Context, tasks ...Task) error
	// Work calls started as each task starts, until ctx ends.
	Work(ctx context.Context, started func(id string)) error
	// Close deletes whatever was stored.
	Close() error
}

// A Canceller is a System that can cancel.
type Canceller interface {
	Cancel(ctx context.Context, id string) error
}

// A Subject is a row of the report.
type Subject struct {
	Name string
	// Open returns a new System. concurrency is how many handlers it should run at once.
	Open func(ctx context.Context, concurrency int) (System, error)
	// Only, if set, names the workloads that suit it.
	Only []string
	// Cold says that its server has just started and has code to compile, which an unmeasured load sees to.
	Cold bool
	// ServerMemory, if set, returns the bytes that the server has in use.
	ServerMemory func(ctx context.Context) (float64, error)
	// Describe, if set, fills in what else the report says of it.
	Describe func(ctx context.Context, row *Row) error
}

// Options chooses what is measured.
type Options struct {
	// Workloads are from Workloads. The default is all that suit the size.
	Workloads []string
	// Full uses the sizes of the published figures, which take minutes.
	Full bool
	// Seeds is how many times each workload runs. Figures are medians.
	Seeds int
	// Verify runs the conformance suite too.
	Verify   bool
	Progress func(doing string)
}

// Workloads returns the names of the workloads.
func Workloads() (names []string) {
	for _, w := range workloads {
		names = append(names, w.name)
	}
	return names
}

// Run measures each subject in turn. What fails is noted in its row, and joined
// in the error.
func Run(ctx context.Context, subjects []Subject, opts Options) (Report, error) {
	for _, name := range opts.Workloads {
		if !slices.Contains(Workloads(), name) {
			return Report{}, fmt.Errorf("there is no workload %q; there are %v", name, Workloads())
		}
	}
	opts.Seeds = cmp.Or(opts.Seeds, 1)
	report := newReport(opts)
	var errs []error
	for _, subject := range subjects {
		row := newRow(subject.Name)
		note := func(doing string, err error) {
			if err != nil && ctx.Err() == nil {
				row.Errors = append(row.Errors, doing+": "+err.Error())
				errs = append(errs, fmt.Errorf("%s: %s: %w", subject.Name, doing, err))
			}
		}
		if subject.Describe != nil && opts.Verify {
			opts.Progress(subject.Name + ": conformance")
			note("conformance", subject.Describe(ctx, &row))
		}
		if subject.Cold {
			unused := newRow("")
			note("warm-up", measure(ctx, subject, warmUp, opts, &unused))
		}
		for _, w := range workloads {
			if opts.wants(w, subject) && ctx.Err() == nil {
				note(w.name, measure(ctx, subject, w, opts, &row))
			}
		}
		report.Rows = append(report.Rows, row)
	}
	return report, errors.Join(append(errs, ctx.Err())...)
}

func (o Options) wants(w workload, subject Subject) bool {
	if subject.Only != nil && !slices.Contains(subject.Only, w.name) {
		return false
	}
	return slices.Contains(o.Workloads, w.name) || o.Workloads == nil && (o.Full || !w.slow)
}

func measure(ctx context.Context, subject Subject, w workload, opts Options, row *Row) error {
	runs := map[string][]float64{}
	for seed := 1; seed <= opts.Seeds && (seed == 1 || !w.once); seed++ {
		opts.Progress(fmt.Sprintf("%s: %s, seed %d", subject.Name, w.name, seed))
		t, err := newTrial(ctx, subject, w, opts, uint64(seed))
		if err != nil {
			return err
		}
		if err := errors.Join(w.run(t), t.close()); err != nil {
			return err
		}
		for name, value := range t.figures {
			runs[w.name+"."+name] = append(runs[w.name+"."+name], value)
		}
		for name, values := range t.samples {
			runs[w.name+"."+name] = values
		}
		if t.curve != nil {
			row.Lateness = t.curve
		}
	}
	for name, values := range runs {
		slices.Sort(values)
		row.Figures[name] = values[len(values)/2]
		if isCount(name) {
			row.Figures[name] = values[len(values)-1] // one bad run must show
		} else if len(values) > 1 {
			row.Spread[name] = Range{values[0], values[len(values)-1]}
		}
	}
	return nil
}
