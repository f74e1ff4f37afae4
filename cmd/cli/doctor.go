package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/backend/doctor"
	"github.com/tarry-go/tarry/cmd/internal/probe"
	"github.com/tarry-go/tarry/internal/dsn"
	"github.com/tarry-go/tarry/internal/printable"
	"github.com/tarry-go/tarry/polling"
)

const doctorHelp = `Check the settings that the guarantees rest on, and say how to fix each.

Then, with the same credentials, take probe tasks through schedule, claim, wake-up
from a second connection, retry and death, and say how late they were. They have a
queue of their own, ` + probe.Queue + `, and are removed afterwards.

The exit status is 1 if there is a failure. Warnings leave it 0, and so does an
"unknown", which is something that could not be checked.`

func (a *app) doctorCommand() *cobra.Command {
	var noProbe bool
	cmd := &cobra.Command{
		Use:     "doctor",
		Short:   "Check the server's settings, and try a task on it",
		Long:    doctorHelp,
		Example: "  tarry doctor --url redis://localhost",
		Args:    noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			t, err := a.target(cmd.Context())
			if err != nil {
				return err
			}
			c := &checkup{app: a, target: t, noProbe: noProbe}
			if err := c.run(cmd.Context()); len(c.findings) == 0 {
				return err
			} else if err != nil {
				c.add(doctor.Finding{Check: "doctor", Status: doctor.Failure, Found: "it could not finish"})
				c.err = errors.Join(c.err, err)
			}
			return c.sumUp()
		},
	}
	cmd.Flags().BoolVar(&noProbe, "no-probe", false, "only check the settings, and store no task")
	return cmd
}

// A checkup prints its findings as they come.
type checkup struct {
	*app
	target  target
	noProbe bool

	findings []doctor.Finding
	err      error
}

func (c *checkup) run(ctx context.Context) (err error) {
	b, s, err := c.openExisting(ctx, c.target)
	if missing, ok := errors.AsType[*missingError](err); ok {
		c.add(missing.finding(), skippedProbe("there is no database"))
		return nil
	} else if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()

	findErr := find(ctx, b, c.queueName())
	missing, _ := errors.AsType[*missingError](findErr)
	var queues []string
	switch {
	case missing == nil && findErr != nil: // the probe tells whether that matters
		c.add(doctor.Finding{Check: "namespace", Status: doctor.Unknown, Found: strings.TrimPrefix(findErr.Error(), "tarry: ")})
		fallthrough
	case missing == nil:
		queues = []string{c.queueName()}
	case missing.what != "queue" || c.queue != "": // nobody has to use the default queue
		c.add(missing.finding())
	}
	if missing == nil {
		c.checkEmptiness(ctx, b, s)
	}
	if err := c.checkSettings(ctx, b, queues); err != nil {
		return err
	}
	switch {
	case c.noProbe:
		c.add(skippedProbe("--no-probe was given"))
	case missing != nil && missing.what != "queue":
		c.add(skippedProbe("it would create the namespace"))
	case !s.Capabilities().Durable:
		c.add(skippedProbe("a second connection would be another store"))
	default:
		c.add(probe.Run(ctx, probe.Target{Backend: b, Open: c.target.open, Options: c.target.runOptions(), ScanPeriod: c.target.scanPeriod()})...)
	}
	return ctx.Err()
}

func (e *missingError) finding() doctor.Finding {
	return doctor.Finding{
		Check: e.what, Status: doctor.Failure, Found: e.Error(),
		Fix: "check its name; if it is new, create it by scheduling a task or starting a worker, or on SQL with tarry ddl",
	}
}

func skippedProbe(why string) doctor.Finding {
	return doctor.Finding{Check: "probe", Status: doctor.Unknown, Found: "skipped: " + why}
}

// checkEmptiness is for the names that a store keeps nothing for while they have no tasks.
func (c *checkup) checkEmptiness(ctx context.Context, b backend.Backend, s tarry.Scheduler) {
	const fix = "check its name; with no tasks it cannot be told from a mistyped one"
	if c.queue != "" {
		if note := describeEmptyQueue(ctx, s, c.queue); note != "" {
			c.add(doctor.Finding{Check: "queue", Status: doctor.Unknown, Found: note, Fix: fix})
		}
	} else if _, canTell := backend.Optional[doctor.Finder](b); !canTell {
		ctx, cancel := context.WithTimeout(ctx, scanLimit)
		defer cancel()
		if queues, err := tarry.Queues(ctx, s); err == nil && len(queues) == 0 {
			c.add(doctor.Finding{Check: "namespace", Status: doctor.Unknown, Found: "it has no tasks", Fix: fix})
		}
	}
}

func (c *checkup) checkSettings(ctx context.Context, b backend.Backend, queues []string) (err error) {
	var findings []doctor.Finding
	if examiner, ok := backend.Optional[doctor.Examiner](b); ok {
		findings, err = examiner.Examine(ctx, queues)
	}
	if err == nil && len(findings) == 0 {
		findings = append(findings, doctor.Finding{Check: "settings", Status: doctor.Unknown, Found: b.Info().Name + " has no checks"})
	}
	if !b.Info().Capabilities.Durable {
		findings = append(findings, doctor.Finding{Check: "persistence", Status: doctor.Failure, Found: "tasks end with the process", Fix: "use another backend"})
	}
	for i, f := range findings {
		if c.noProbe && f.WorkersOnly && f.Status == doctor.Failure {
			findings[i].Status, findings[i].Fix = doctor.Warning, "if this user runs workers, "+f.Fix
		}
	}
	c.add(findings...)
	return err
}

func (c *checkup) add(findings ...doctor.Finding) {
	c.findings = append(c.findings, findings...)
	for _, f := range findings {
		if c.json {
			c.err = errors.Join(c.err, writeJSON(c.stdout, f))
		} else {
			c.print(f)
		}
	}
}

func (c *checkup) print(f doctor.Finding) {
	fmt.Fprintf(c.stdout, "%-8s %-14s %s\n", f.Status, f.Check, printable.Escape(f.Found))
	if f.Fix != "" {
		fmt.Fprintf(c.stdout, "%23s fix: %s\n", "", printable.Escape(f.Fix))
	}
}

func (c *checkup) sumUp() error {
	overall := summarize(c.findings)
	if c.json {
		c.err = errors.Join(c.err, writeJSON(c.stdout, overall))
	} else {
		fmt.Fprintln(c.stdout)
		c.print(overall.Finding)
	}
	if c.err == nil && overall.Status == doctor.Failure {
		return errors.New("a guarantee does not hold")
	}
	return c.err
}

// runOptions are those that a backend may refuse.
func (t target) runOptions() []tarry.RunOption {
	if t.Timeout == 0 {
		return nil
	}
	return []tarry.RunOption{tarry.Timeout(time.Duration(t.Timeout))}
}

// scanPeriod is set only for MySQL, which has no way to wake a worker.
func (t target) scanPeriod() time.Duration {
	u, _ := dsn.Parse(t.URL) // it has been opened, so none of this fails
	if u.Scheme != "mysql" {
		return 0
	}
	_, params, _ := u.Take([]string{"interval"})
	interval, _ := backend.Params(params).Duration("interval")
	return cmp.Or(interval, polling.DefaultInterval)
}
