// Compare measures every backend beside its textbook form, River and asynq, on a
// server that TARRY_TEST_* names. scripts/bench starts each in turn and runs it.
//
// It is a module of its own, so that tarry's users inherit none of its imports.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime/pprof"
	"slices"
	"strings"

	_ "github.com/tarry-go/tarry/backend/all"
	"github.com/tarry-go/tarry/cmd/internal/bench"
	"github.com/tarry-go/tarry/cmd/internal/bench/textbook"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	opts := bench.Options{Full: true, Progress: func(doing string) { fmt.Fprintln(os.Stderr, doing) }}
	flag.IntVar(&opts.Seeds, "seeds", 3, "runs of each workload")
	flag.BoolVar(&opts.Verify, "verify", true, "run the conformance suite too")
	flag.Func("workloads", "a list of "+strings.Join(bench.Workloads(), ","), func(list string) error {
		opts.Workloads = strings.Split(list, ",")
		return nil
	})
	only, out := flag.String("subjects", "", "a pattern for their names"), flag.String("out", "tarry-bench", "the report's directory")
	server := flag.String("server", "", "add this server's subjects to the report, as in redis; with none, begin it with the timers and SQLite")
	profile := flag.String("cpuprofile", "", "a file for the CPU profile")
	flag.Parse()
	if *profile != "" {
		file, err := os.Create(*profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	wanted, patternErr := regexp.Compile(*only)
	scratch, dirErr := os.MkdirTemp("/var/tmp", "tarry-compare")
	if err := errors.Join(patternErr, dirErr); err != nil {
		return err
	}
	defer os.RemoveAll(scratch)

	subjects := append(bench.Timers(), bench.Tarry("sqlite:"+filepath.Join(scratch, "tasks.db")))
	var earlier bench.Report
	if *server != "" {
		var loadErr, serverErr error
		earlier, loadErr = bench.Load(*out)
		subjects, serverErr = subjectsOn(ctx, strings.ToUpper(*server))
		if err := errors.Join(loadErr, serverErr); err != nil {
			return err
		}
	}
	report, err := bench.Run(ctx, slices.DeleteFunc(subjects, func(s bench.Subject) bool { return !wanted.MatchString(s.Name) }), opts)
	report.Rows = append(earlier.Rows, report.Rows...)
	return errors.Join(err, report.WriteText(os.Stdout), report.Save(*out))
}

func subjectsOn(ctx context.Context, server string) ([]bench.Subject, error) {
	url := os.Getenv("TARRY_TEST_" + server)
	if url == "" {
		return nil, fmt.Errorf("TARRY_TEST_%s is not set", server)
	}
	near := bench.Tarry(url)
	near.Cold = server == "ROCKETMQ" || server == "KAFKA"
	far, err := distant(ctx, server)
	subjects := append([]bench.Subject{near, far}, textbook.For(url)...)
	switch server {
	case "POSTGRES":
		subjects = append(subjects, rivers(url)...)
	case "REDIS":
		subjects = append(subjects, asynqs(url)...)
	}
	return subjects, err
}
