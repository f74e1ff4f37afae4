// Tarry is the command-line tool of the tarry library. Run "tarry help".
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/tarry-go/tarry"
	_ "github.com/tarry-go/tarry/backend/all"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) (exitCode int) {
	understood := false
	root := &cobra.Command{
		Use:   "tarry",
		Short: "Run tasks when they are due, on infrastructure that you already have",
		Long: "Run tasks when they are due, on infrastructure that you already have.\n\n" +
			"The exit status is 0 for success, 1 for a failure and 2 for bad usage or input.",
		// Arguments may be URLs with passwords, and cobra's own check quotes them.
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return errors.New("unknown command")
			}
			return nil
		},
		RunE:             func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
		PersistentPreRun: func(*cobra.Command, []string) { understood = true },
		SilenceErrors:    true,
		SilenceUsage:     true,
	}
	root.AddCommand(conformCommand())
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	fmt.Fprintln(stderr, "tarry:", strings.TrimPrefix(err.Error(), "tarry: "))
	switch {
	case !understood:
		fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
		return exitUsage
	case errors.Is(err, tarry.ErrInvalid):
		return exitUsage
	}
	return exitFailure
}
