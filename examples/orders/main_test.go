package main

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/backend/memory"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

// noCancel is a backend that cannot cancel.
type noCancel struct{ backend.Backend }

func (noCancel) Info() backend.Info { return backend.Info{Name: "nocancel"} }

func init() {
	backend.Register(backend.Driver{
		Schemes: []string{"nocancel"},
		Open:    func(context.Context, backend.Source) (backend.Backend, error) { return noCancel{memory.New()}, nil },
	})
}

func TestADayLeavesNoFileBehind(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	t.Chdir(dir)
	ctx, interrupt := context.WithTimeout(t.Context(), time.Second)
	defer interrupt()
	if err := run(ctx, "", io.Discard); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want the interruption", err)
	}
	if left, err := os.ReadDir(dir); len(left) > 0 || err != nil {
		t.Errorf("%v is left (%v)", left, err)
	}
}

func TestOnlyUnpaidOrdersClose(t *testing.T) {
	for url, idleTasks := range map[string]int{"": 0, "nocancel://": 4} {
		t.Run(url, func(t *testing.T) {
			t.Parallel()
			var out strings.Builder
			if err := run(t.Context(), url, &out); err != nil {
				t.Fatal(err)
			}
			for text, want := range map[string]int{"4 paid, 8 closed": 1, "ms late": 8, "closed, -": 0, "needs no closing": idleTasks} {
				if got := strings.Count(out.String(), text); got != want {
					t.Errorf("%q comes %d times, want %d, in:\n%s", text, got, want, &out)
				}
			}
		})
	}
}

func TestRemindersAndReports(t *testing.T) {
	for url, counts := range map[string]map[string]int{
		"memory://":   {"reminded to pay": 8, " so far": 2, "2.000s  report": 1, "4.000s  report": 1, "no nightly report": 0},
		"nocancel://": {"reminded to pay": 8, " so far": 0, "no nightly report": 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			var out strings.Builder
			tarrytest.Must(t, run(t.Context(), url, &out))
			for text, want := range counts {
				if got := strings.Count(out.String(), text); got != want {
					t.Errorf("%s: %q comes %d times, want %d, in:\n%s", url, text, got, want, &out)
				}
			}
		})
	}
}

func TestADayLeavesNoTaskBehind(t *testing.T) {
	t.Parallel()
	url := "sqlite:" + filepath.Join(t.TempDir(), "tasks.db")
	var out strings.Builder
	tarrytest.Must(t, run(t.Context(), url, &out))
	queues, err := tarry.Queues(t.Context(), tarrytest.Open(t, url))
	if len(queues) > 0 || err != nil || !strings.Contains(out.String(), " so far") {
		t.Errorf("%q have tasks (%v); want none, and a report in:\n%s", queues, err, &out)
	}
}

func TestServeShowsALiveDashboardUntilInterrupted(t *testing.T) {
	t.Parallel()
	var out tarrytest.Log
	ctx, interrupt := context.WithCancel(t.Context())
	served := make(chan error)
	go func() { served <- serve(ctx, "", "localhost:0", &out) }()
	defer func() {
		interrupt()
		tarrytest.Must(t, <-served)
	}()
	link := regexp.MustCompile(`http://\S+`)
	tarrytest.Eventually(t, "the link", func() bool { return link.MatchString(out.String()) })
	for page, want := range map[string]string{"": closeQueue, "queues/example.mail?tab=dead": "550 no such user", "queues/example.report?tab=recurring": reportID} {
		tarrytest.Eventually(t, want, func() bool {
			return strings.Contains(tarrytest.Request(t, http.MethodGet, link.FindString(out.String())+page, "").Body, want)
		})
	}
}
