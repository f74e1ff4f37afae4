package cli

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/backend/memory"
	"github.com/tarry-go/tarry/conformance"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

type deafToCancel struct{ backend.Backend }

func (deafToCancel) Cancel(context.Context, string, string) error { return nil }

func init() {
	backend.Register(backend.Driver{
		Schemes: []string{"deaf"},
		Open:    func(context.Context, backend.Source) (backend.Backend, error) { return deafToCancel{memory.New()}, nil },
	})
}

type result struct {
	code           int
	stdout, stderr string
}

func tarryCommand(ctx context.Context, args ...string) result { return withInput(ctx, "", args...) }

func withInput(ctx context.Context, stdin string, args ...string) result {
	var stdout, stderr tarrytest.Log // a client that logs for the whole process may write late
	code := run(ctx, args, strings.NewReader(stdin), &stdout, &stderr)
	return result{code, stdout.String(), stderr.String()}
}

func TestConformPrintsCasesAndLateness(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		got := tarryCommand(t.Context(), "conform", "memory://")
		cases := strings.Count(got.stdout, "\nok  ")
		for _, want := range []string{"ok  NeverEarly", "p99.9", "time.AfterFunc", fmt.Sprintf("%d of %[1]d cases passed", cases)} {
			if got.code != 0 || !strings.Contains(got.stdout, want) || !strings.Contains(got.stderr, fmt.Sprintf("[%d/%[1]d]", cases)) {
				t.Fatalf("want status 0, progress and %q; got %+v", want, got)
			}
		}
	})
}

func TestConformFailsAFlawedBackend(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		got := tarryCommand(t.Context(), "conform", "--json", "deaf://")
		var report conformance.Report
		if err := json.Unmarshal([]byte(got.stdout), &report); err != nil {
			t.Fatal(err)
		}
		caught := slices.ContainsFunc(report.Cases, func(c conformance.CaseResult) bool { return c.Name == "Cancel" && !c.Passed })
		if got.code != exitFailure || !caught || report.Accuracy.Tasks == 0 {
			t.Errorf("want status 1, a failed Cancel and an accuracy; got %+v", got)
		}
	})
}

func TestConformRemovesItsNamespaceWhenInterrupted(t *testing.T) {
	path := filepath.Join(t.TempDir(), "tasks.db")
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
	defer cancel()
	if got := tarryCommand(ctx, "conform", "sqlite:"+path); got.code != exitFailure {
		t.Errorf("want status 1; got %+v", got)
	}
	db, err := sql.Open("sqlite", path)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	var left int
	err = db.QueryRowContext(t.Context(), "SELECT COUNT(*) FROM sqlite_master WHERE name LIKE 'tarry%'").Scan(&left)
	if err != nil || left != 0 {
		t.Errorf("%d tables and indexes are left (%v), want none", left, err)
	}
}

func TestBadUsage(t *testing.T) {
	for _, args := range [][]string{
		{"conform"},
		{"conform", "--nosuch", "memory://"},
		{"conform", "nosuch://u:hunter2@localhost"},
		{"redis://u:hunter2@localhost"},
		{"stats", "redis://u:hunter2@localhost"},
		{"schedule", "--at", "2027-01-31 10:00"},
		{"schedule", "--in", "1s", "--file", "tasks.csv"},
		{"work", "-u", "memory://", "--", "no-such-program"},
		{"dead", "revive", "-u", "memory://"},
		{"work", "-u", "memory://", "--rate", "0/s", "--", "true"},
		{"work", "-u", "memory://", "--rate", "10", "--", "true"},
		{"purge", "-u", "memory://", "--yes", "close"},
		{"pause", "redis://u:hunter2@localhost"},
		{"run-now", "-u", "memory://"},
		{"ls", "-u", "memory://", "--running", "order-42"},
		{"bench", "--workloads", "nosuch", "memory://"},
	} {
		got := tarryCommand(t.Context(), args...)
		if got.code != exitUsage || got.stderr == "" || strings.Contains(got.stdout+got.stderr, "hunter2") {
			t.Errorf("%q: want status 2 and a message with no password; got %+v", args, got)
		}
	}
}
