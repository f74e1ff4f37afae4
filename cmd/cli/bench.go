package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tarry-go/tarry/cmd/internal/bench"
	"github.com/tarry-go/tarry/cmd/internal/bench/textbook"
	"github.com/tarry-go/tarry/internal/printable"
)

const benchHelp = `Measure backends on your own servers, beside time.AfterFunc and the kernel's timer.

It takes about a minute for each, in throwaway namespaces that it removes, and it
loads the servers as hard as it can. It prints tables, and writes report.html,
report.json and lateness.svg.`

func (a *app) benchCommand() *cobra.Command {
	opts := bench.Options{Progress: func(doing string) { fmt.Fprintln(a.stderr, printable.Escape(doing)) }}
	var out string
	var withTextbook bool
	cmd := &cobra.Command{
		Use:     "bench URL...",
		Short:   "Measure lateness and throughput on your own servers",
		Long:    benchHelp,
		Example: "  tarry bench sqlite:bench.db redis://localhost\n  tarry bench --full --seeds 3 --workloads steady,burst amqp://localhost",
		Args: func(cmd *cobra.Command, urls []string) error {
			if slices.ContainsFunc(opts.Workloads, func(name string) bool { return !slices.Contains(bench.Workloads(), name) }) || opts.Seeds < 1 {
				return fmt.Errorf("--seeds must be at least 1, and --workloads some of %s", strings.Join(bench.Workloads(), ","))
			}
			return cobra.MinimumNArgs(1)(cmd, urls)
		},
		RunE: func(cmd *cobra.Command, urls []string) error {
			subjects := bench.Timers()
			for i, url := range urls {
				subject := bench.Tarry(url)
				// A mistake in the last URL should not show only after minutes.
				system, err := subject.Open(cmd.Context(), 1)
				if err == nil {
					err = system.Close()
				}
				if err != nil {
					return err
				}
				if slices.ContainsFunc(subjects, func(s bench.Subject) bool { return s.Name == subject.Name }) {
					subject.Name += fmt.Sprintf(" (%d)", i+1)
				}
				subjects = append(subjects, subject)
				if withTextbook {
					subjects = append(subjects, textbook.For(url)...)
				}
			}
			if err := os.MkdirAll(out, 0o777); err != nil {
				return usageError("--out: %v", err)
			}
			report, err := bench.Run(cmd.Context(), subjects, opts)
			err = errors.Join(err, report.Save(out))
			if a.json {
				return errors.Join(err, writeJSON(a.stdout, report))
			}
			defer fmt.Fprintf(a.stderr, "The report is in %s.\n", printable.Escape(out))
			return errors.Join(err, report.WriteText(a.stdout))
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&out, "out", "o", "tarry-bench", "the report's `DIRECTORY`")
	flags.StringSliceVar(&opts.Workloads, "workloads", nil, "some of "+strings.Join(bench.Workloads(), ","))
	flags.BoolVar(&opts.Full, "full", false, "use the sizes of the published figures, and store a million tasks")
	flags.IntVar(&opts.Seeds, "seeds", 1, "runs of each workload; figures are medians, with their spread")
	flags.BoolVar(&opts.Verify, "verify", true, "run the conformance suite too, for the table of capabilities")
	flags.BoolVar(&withTextbook, "textbook", false, "also measure each mechanism in its usual form")
	return cmd
}
