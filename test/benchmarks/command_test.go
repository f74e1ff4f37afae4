package benchmarks

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tarry-go/tarry/internal/retry"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

// No benchmark runs with the tests, so nothing else would show that they cannot build it.
func TestTheCommandBuilds(t *testing.T) {
	help, err := tarrytest.Command(t.Context(), "", buildCommand(t), "help")
	if err != nil || !strings.Contains(help, "dead") {
		t.Errorf("tarry help printed %q, %v", help, err)
	}
}

// buildCommand builds tarry from the root, since this module lacks its requirements.
func buildCommand(tb testing.TB) string {
	command := filepath.Join(tb.TempDir(), "tarry")
	_, err := tarrytest.Command(tb.Context(), "../..", "go", "build", "-buildvcs=false", "-o", command, "./cmd/tarry")
	tarrytest.Must(tb, err)
	return command
}

// peakMiB runs a command to its end, or for a time, and returns its peak resident
// size. That comes from /proc, since a child's rusage begins with its parent's peak.
func peakMiB(b *testing.B, runFor time.Duration, command string, args ...string) float64 {
	var stderr strings.Builder
	cmd := exec.CommandContext(b.Context(), command, args...)
	cmd.Stderr = &stderr
	tarrytest.Must(b, cmd.Start())
	if runFor > 0 {
		defer time.AfterFunc(runFor, func() { _ = cmd.Process.Signal(os.Interrupt) }).Stop()
	}
	var kib float64
	for retry.Sleep(b.Context(), 5*time.Millisecond) == nil {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
		tarrytest.Must(b, err)
		_, peak, alive := strings.Cut(string(status), "VmHWM:")
		if !alive {
			break
		}
		_, err = fmt.Sscan(peak, &kib)
		tarrytest.Must(b, err)
	}
	if err := cmd.Wait(); err != nil {
		b.Fatalf("%s: %v\n%s", args[0], err, &stderr)
	}
	return kib / 1024
}
