package main

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/backend/memory"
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
