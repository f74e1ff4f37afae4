package main

import (
	"database/sql"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tarry-go/tarry/internal/tarrytest"
)

func TestReviveSaysWhenATaskIsStillListedAsDead(t *testing.T) {
	db, err := sql.Open("sqlite", filepath.Join(useSQLite(t), "tasks.db"))
	tarrytest.Must(t, err)
	defer db.Close()
	expect(t, 0, "", "schedule", "--id", "order-42")
	workUntil(t, "exit 65", func() bool { return tarryCommand(t.Context(), "dead").stdout != "" })
	_, err = db.ExecContext(t.Context(), "CREATE TRIGGER keep BEFORE DELETE ON tarry_dead BEGIN SELECT RAISE(ABORT, 'kept'); END")
	tarrytest.Must(t, err)

	got := tarryCommand(t.Context(), "dead", "revive", "order-42")
	if got.code == 0 || !strings.Contains(got.stdout, "revived") || !strings.Contains(got.stderr, "do not revive them again") {
		t.Errorf("want the task shown as revived, and a failure that says what is left to do; got %+v", got)
	}
}
