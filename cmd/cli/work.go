package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tarry-go/tarry"
)

// exitPermanent is EX_DATAERR of sysexits.h.
const exitPermanent = 65

const workHelp = `Run a command for each task as it falls due. No shell is involved.

The payload is the command's standard input. Its environment has TARRY_TASK_ID,
TARRY_TASK_QUEUE, TARRY_TASK_ATTEMPT, TARRY_TASK_AT, TARRY_TASK_FIRST_AT and, as
JSON, TARRY_TASK_HEADERS. In a series TARRY_TASK_REPEAT is the rule, and
TARRY_TASK_FIRST_AT is when this occurrence was due, on every attempt.

Exit status 0 finishes the task, 65 makes it dead, and any other has it retried.
SIGTERM or Ctrl-C stops the worker once its commands have ended.`

func (a *app) workCommand() *cobra.Command {
	var concurrency, attempts int
	var timeout, grace durationFlag
	var rate rateFlag
	cmd := &cobra.Command{
		Use:     "work [flags] -- COMMAND [ARGUMENT...]",
		Short:   "Run a command for each task as it falls due",
		Long:    workHelp,
		Example: "  tarry work -q close --concurrency 4 -- ./close-order",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("name a command, after --")
			}
			_, err := exec.LookPath(args[0])
			return err
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.IntVar(&concurrency, "concurrency", 0, "commands at once (default 64)")
	flags.IntVar(&attempts, "max-attempts", 0, "attempts before a task is dead (default 20)")
	flags.Var(&timeout, "timeout", "how long a command may run (default 10m)")
	flags.Var(&grace, "grace", "how long commands may go on after SIGTERM (default 25s)")
	flags.Var(&rate, "rate", "the most starts in a period, over all workers that set it, such as 10/s or 100/5m")
	cmd.RunE = a.withScheduler(func(ctx context.Context, s tarry.Scheduler, args []string) error {
		var opts []tarry.RunOption
		for name, opt := range map[string]tarry.RunOption{
			"concurrency": tarry.Concurrency(concurrency), "max-attempts": tarry.MaxAttempts(attempts),
			"timeout": tarry.Timeout(time.Duration(timeout)), "grace": tarry.Grace(time.Duration(grace)),
			"rate": tarry.RateLimit(rate.starts, rate.per),
		} {
			if flags.Changed(name) {
				opts = append(opts, opt)
			}
		}
		return s.Run(ctx, a.queue, func(ctx context.Context, d tarry.Delivery) error { return a.execute(ctx, args, d) }, opts...)
	})
	return cmd
}

func (a *app) execute(ctx context.Context, args []string, d tarry.Delivery) error {
	if strings.ContainsRune(d.ID, 0) {
		return tarry.Permanent(errors.New("the ID holds a NUL, which no environment variable can"))
	}
	headers := []byte("{}")
	if d.Headers != nil {
		headers, _ = json.Marshal(d.Headers) // strings always encode
	}
	var complaint tail
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Env = append(os.Environ(),
		"TARRY_TASK_ID="+d.ID, "TARRY_TASK_QUEUE="+d.Queue, "TARRY_TASK_ATTEMPT="+strconv.Itoa(d.Attempt), "TARRY_TASK_HEADERS="+string(headers),
		"TARRY_TASK_AT="+d.At.UTC().Format(time.RFC3339Nano), "TARRY_TASK_FIRST_AT="+d.FirstAt.UTC().Format(time.RFC3339Nano), "TARRY_TASK_REPEAT="+d.Repeat)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(d.Payload), a.stdout, io.MultiWriter(a.stderr, &complaint)
	cmd.WaitDelay = 500 * time.Millisecond
	isolate(cmd)

	err := cmd.Run()
	if err == nil || errors.Is(err, exec.ErrWaitDelay) { // it succeeded, and left a child holding its output
		return nil
	}
	err = errors.Join(fmt.Errorf("%w: %s", err, bytes.TrimSpace(complaint.text)), ctx.Err())
	if cmd.ProcessState.ExitCode() == exitPermanent {
		return tarry.Permanent(err)
	}
	return err
}

// A tail keeps the end of what is written, for a dead task's reason.
type tail struct{ text []byte }

func (t *tail) Write(p []byte) (int, error) {
	t.text = append(t.text, p...)
	t.text = t.text[max(0, len(t.text)-1024):]
	return len(p), nil
}
