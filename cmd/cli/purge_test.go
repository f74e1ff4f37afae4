package cli

import (
	"os"
	"strings"
	"testing"

	"github.com/tarry-go/tarry/testdata/tarrytest"
)

func TestPurgeSaysWhatItHasLeftRunning(t *testing.T) {
	useSQLite(t)
	expect(t, 0, "", "schedule")
	if got := expect(t, 0, "Deleted 1 pending task", "purge", "--yes"); strings.Contains(got.stderr, "running") {
		t.Errorf("nothing was running; got %+v", got)
	}
	expect(t, 0, "", "schedule", "--id", "sync", "--repeat", "@daily", "--in", "1ns")
	tarrytest.Fetch(t, tarrytest.Consume(t, os.Getenv("TARRY_URL"), "default"), 1)
	expect(t, 0, "1 task was running, and stays. If it is a series, that goes on", "purge", "--yes")
}
