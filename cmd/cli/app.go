package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/config"
)

// An app holds what the commands share.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer

	url, configPath, queue string
	json                   bool
}

func (a *app) addQueueFlag(cmd *cobra.Command) {
	cmd.PersistentFlags().StringVarP(&a.queue, "queue", "q", "", "the queue's `NAME` (default \"default\")")
}

func (a *app) addBackendFlags(cmd *cobra.Command) {
	flags := cmd.PersistentFlags()
	flags.StringVarP(&a.url, "url", "u", "", "the backend's `URL`")
	flags.StringVarP(&a.configPath, "config", "c", "", "a YAML, JSON or TOML `FILE`")
	_ = cmd.MarkPersistentFlagFilename("config", "yaml", "yml", "json", "toml") // the flag exists
}

func (a *app) queueName() string { return cmp.Or(a.queue, "default") }

func (a *app) config() (c tarry.Config, err error) {
	if path := cmp.Or(a.configPath, os.Getenv("TARRY_CONFIG")); path != "" {
		c, err = config.Load(path)
	}
	c.URL = cmp.Or(a.url, c.URL)
	return c, err
}

// withScheduler makes the RunE of a command that creates what it needs.
func (a *app) withScheduler(f func(ctx context.Context, s tarry.Scheduler, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c, err := a.config()
		if err != nil {
			return err
		}
		s, err := c.Open(cmd.Context(), tarry.Logger(a.logger()))
		if err != nil {
			return err
		}
		return errors.Join(f(cmd.Context(), s, args), s.Close())
	}
}

// logger is a text one, which quotes control characters.
func (a *app) logger() *slog.Logger { return slog.New(slog.NewTextHandler(a.stderr, nil)) }

func usageError(format string, args ...any) error {
	return fmt.Errorf("%w %s", tarry.ErrInvalid, fmt.Sprintf(format, args...))
}

// noArguments does not quote them, as one may be a URL with a password.
func noArguments(_ *cobra.Command, args []string) error {
	if len(args) > 0 {
		return errors.New("the command takes no arguments; a backend goes in --url")
	}
	return nil
}

// queueInFlag is noArguments for a command that acts on a whole queue.
func queueInFlag(_ *cobra.Command, args []string) error {
	if len(args) > 0 {
		return errors.New("the command takes no arguments; a queue goes in --queue, and a backend in --url")
	}
	return nil
}

// A durationFlag also reads days.
type durationFlag tarry.Duration

func (d *durationFlag) Set(text string) error {
	return (*tarry.Duration)(d).UnmarshalText([]byte(text))
}
func (d *durationFlag) Type() string { return "duration" }

func (d *durationFlag) String() string {
	if *d == 0 {
		return "0"
	}
	return tarry.Duration(*d).String()
}
