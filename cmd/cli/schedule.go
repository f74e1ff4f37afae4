package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/cmd/internal/taskfile"
	"github.com/tarry-go/tarry/internal/limits"
	"github.com/tarry-go/tarry/internal/printable"
	"github.com/tarry-go/tarry/internal/taskspec"
)

const scheduleHelp = `Schedule one task from flags, or many from a file.

--repeat makes a series, which needs an ID. Its rule is cron's, in UTC unless it or
--zone names a zone, or else @daily, "@every 90s" and the like. The same ID and rule
again change only its payload and headers. "tarry cancel" ends it.

A file is JSON Lines, or CSV with a heading. Its fields are id, queue, at, delay,
repeat, payload, headers, if_exists, id_base64, payload_base64 and headers_base64;
in CSV, header.NAME too. What "ls --json", "dead --json" and --dry-run print is such
a file. It is checked whole before any task is stored. A pipe cannot be, so there the
tasks before a bad line are stored.`

type scheduleFlags struct {
	id, at, repeat, payload, ifExists, file, zone string
	in                                            durationFlag
	headers, ignore                               []string
	dryRun, hasIn                                 bool
}

func (a *app) scheduleCommand() *cobra.Command {
	var f scheduleFlags
	cmd := &cobra.Command{
		Use:   "schedule",
		Short: "Schedule one task, or many from a file",
		Long:  scheduleHelp,
		Example: `  tarry schedule -q close --id order-42 --in 30m --payload '{"order":42}'
  tarry schedule --at "2027-01-31 09:00" --zone Europe/Berlin --payload - < body.json
  tarry schedule -q report --id nightly --repeat "CRON_TZ=Europe/Berlin 0 2 * * *"
  tarry schedule --file orders.csv --ignore remarks
  tarry ls --json -n 0 | tarry schedule --url redis://localhost --file -`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			opts, err := f.options(a.queue)
			if err != nil {
				return err
			}
			switch {
			case f.file != "" && f.dryRun:
				return a.readFile(f.file, opts, func(t tarry.Task) error { return writeJSON(a.stdout, plannedView(t)) })
			case f.file != "":
				return a.useCreating(ctx, func(_ backend.Backend, s tarry.Scheduler) error { return a.scheduleFile(ctx, s, f.file, opts) })
			}
			f.hasIn = cmd.Flags().Changed("in")
			task, err := f.task(a.stdin, opts)
			if err != nil {
				return err
			} else if f.dryRun {
				return writeJSON(a.stdout, plannedView(task))
			}
			return a.useCreating(ctx, func(_ backend.Backend, s tarry.Scheduler) error { return a.scheduleOne(ctx, s, task) })
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.id, "id", "", "the task's `ID` (default: a new one)")
	flags.Var(&f.in, "in", "its delay, such as 30m or 2d")
	flags.StringVar(&f.at, "at", "", "its due `TIME`")
	flags.StringVar(&f.repeat, "repeat", "", "the `RULE` by which it repeats, such as \"0 2 * * *\" or \"@every 90s\"")
	flags.StringVarP(&f.payload, "payload", "p", "", "its payload, or - for standard input")
	flags.StringArrayVarP(&f.headers, "header", "H", nil, "one of its headers, as `NAME=VALUE`")
	flags.StringVar(&f.ifExists, "if-exists", "", "replace or keep a pending task with its ID")
	flags.StringVarP(&f.file, "file", "f", "", "a `FILE` of tasks, or - for standard input")
	flags.StringVar(&f.zone, "zone", "", "the `ZONE` of times and rules that have none, such as UTC, Local, Europe/Berlin or +01:00")
	flags.StringSliceVar(&f.ignore, "ignore", nil, "the `NAME`s of columns or keys in the file to pass over")
	flags.BoolVar(&f.dryRun, "dry-run", false, "print the tasks as JSON, and store nothing")
	cmd.MarkFlagsMutuallyExclusive("at", "in")
	for _, name := range []string{"id", "in", "at", "repeat", "payload", "header", "if-exists"} {
		cmd.MarkFlagsMutuallyExclusive("file", name)
	}
	return cmd
}

func (f scheduleFlags) options(queue string) (opts taskfile.Options, err error) {
	opts.Queue, opts.Ignore = queue, f.ignore
	if f.zone != "" {
		if opts.Zone, err = taskspec.ParseZone(f.zone); err != nil {
			return opts, usageError("--zone: %v", err)
		}
	}
	return opts, nil
}

func (f scheduleFlags) task(stdin io.Reader, opts taskfile.Options) (t tarry.Task, err error) {
	t = tarry.Task{Queue: cmp.Or(opts.Queue, "default"), ID: f.id, Delay: time.Duration(f.in), Payload: []byte(f.payload), Headers: map[string]string{}}
	if f.at != "" {
		if t.At, err = taskspec.ParseTime(f.at, opts.Zone); err != nil {
			return t, usageError("--at: %v", taskfile.Advise(err))
		}
	}
	if f.repeat != "" {
		if t.Repeat, err = taskspec.ParseRepeat(f.repeat, opts.Zone); err != nil {
			return t, usageError("--repeat: %v", err)
		}
	}
	if f.hasIn {
		t = tarry.Task(taskspec.WithGivenDelay(taskspec.Task(t)))
	}
	if t.IfExists, err = taskspec.ParseIfExists(f.ifExists); err != nil {
		return t, usageError("flag: %v", err)
	}
	for _, header := range f.headers {
		name, value, ok := strings.Cut(header, "=")
		if !ok {
			return t, usageError("--header: write it as NAME=VALUE")
		}
		t.Headers[name] = value
	}
	if f.payload == "-" {
		if t.Payload, err = limits.ReadAll(stdin, limits.MaxPayload); err != nil {
			return t, usageError("--payload: %v", err)
		}
	}
	return t, taskspec.Check(taskspec.Task(t))
}

func (a *app) scheduleOne(ctx context.Context, s tarry.Scheduler, task tarry.Task) error {
	task, err := s.Schedule(ctx, task)
	if err != nil {
		return err
	}
	var times []time.Time
	if task.Repeat != "" {
		times = a.declaredTimes(ctx, s, task)
		task.At = times[0]
	}
	if a.json {
		view := viewOf(task)
		view.Next = times
		return writeJSON(a.stdout, view)
	}
	_, err = fmt.Fprintf(a.stdout, "%s is due at %s\n", printable.Escape(task.ID), stampFor(task.Repeat, task.At))
	if len(times) > 1 {
		fmt.Fprintf(a.stdout, "and then, by the rule %s, at\n", printable.Escape(task.Repeat))
		printTimes(a.stdout, task.Repeat, times[1:])
	}
	return err
}

// declaredTimes are those of a series that has just been scheduled. If it was live, they
// are not what Schedule has returned.
func (a *app) declaredTimes(ctx context.Context, s tarry.Scheduler, task tarry.Task) []time.Time {
	stored, err := tarry.Get(ctx, s, task.Queue, task.ID)
	if times := taskspec.NextTimes(stored.Repeat, stored.SeriesStart, stored.At); err == nil && len(times) > 0 {
		return times
	}
	fmt.Fprintln(a.stderr, "Note: these are the times of a new series. One that was live with this rule keeps its own.")
	return plannedTimes(task)
}
