// Package cli is the tarry command. To have the command serve a backend of your own,
// build a program that imports that backend and calls [Main].
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	_ "time/tzdata" // for --zone and the rules of series, on a machine that has none

	"github.com/spf13/cobra"

	"github.com/tarry-go/tarry"
	_ "github.com/tarry-go/tarry/backend/all" // the command serves every scheme
	"github.com/tarry-go/tarry/internal/printable"
)

const (
	exitFailure     = 1
	exitUsage       = 2
	exitState       = 3
	exitUnsupported = 4
)

const overview = `Run tasks when they are due, on infrastructure that you already have.

The backend comes from --url, or else from the file of --config or TARRY_CONFIG,
or else from TARRY_URL.

Exit status: 0 success; 1 failure; 2 bad usage or input; 3 a task, queue,
namespace or file was not found, or a task was running or already existed; 4 the
backend cannot do that.`

// Main runs the command that os.Args names, and exits with its status.
func Main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) (exitCode int) {
	var understood, version bool
	a := &app{stdin: stdin, stdout: stdout, stderr: stderr}
	root := &cobra.Command{
		Use:     "tarry",
		Long:    overview,
		Example: "  export TARRY_URL=sqlite:tasks.db\n  tarry schedule --in 5s --payload hello\n  tarry work -- cat",
		// Arguments may be URLs with passwords, and cobra's own check quotes them.
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
				return fmt.Errorf("unknown command; did you mean %q?", near[0])
			}
			return errors.New("unknown command")
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			if version {
				return a.printVersion()
			}
			return cmd.Help()
		},
		SuggestionsMinimumDistance: 2,
		SilenceErrors:              true,
		SilenceUsage:               true,
	}
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := cmd.ValidateFlagGroups()
		understood = err == nil
		return err
	}
	root.Flags().BoolVar(&version, "version", false, "print the version")
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print JSON, one value on each line")
	for _, cmd := range []*cobra.Command{
		a.scheduleCommand(), a.cancelCommand(), a.workCommand(), a.lsCommand(), a.statsCommand(), a.deadCommand(), a.doctorCommand(),
		a.pauseCommand(), a.resumeCommand(), a.runNowCommand(), a.purgeCommand(),
	} {
		a.addBackendFlags(cmd)
		a.addQueueFlag(cmd)
		root.AddCommand(cmd)
	}
	root.AddCommand(a.serveCommand(), a.moveCommand(), a.ddlCommand(), a.conformCommand(), a.benchCommand())
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	for line := range strings.Lines(err.Error()) {
		fmt.Fprintln(stderr, "tarry:", printable.Escape(strings.TrimPrefix(strings.TrimSuffix(line, "\n"), "tarry: ")))
	}
	if !understood {
		fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
		return exitUsage
	}
	return exitCodeOf(err)
}

func exitCodeOf(err error) int {
	switch {
	case errors.Is(err, tarry.ErrInvalid):
		return exitUsage
	case errors.Is(err, tarry.ErrUnsupported):
		return exitUnsupported
	case errors.Is(err, tarry.ErrNotFound), errors.Is(err, tarry.ErrRunning), errors.Is(err, tarry.ErrExists):
		return exitState
	}
	return exitFailure
}
