package release

import (
	"context"
	"errors"
	"net/rpc"
	"os/exec"
	"testing"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/internal/usage"
	"github.com/tarry-go/tarry/test/internal/release/driver"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

// A Process is a scheduler of one version. Its methods are those of
// [driver.Driver], and end the test if they fail.
type Process struct {
	Name string // its version's
	Has  tarry.Capabilities

	tb     testing.TB
	cmd    *exec.Cmd
	client *rpc.Client
	starts []driver.Start
}

// Open opens url in a new process, which ends with the test.
func (v Version) Open(tb testing.TB, url string) *Process {
	tb.Helper()
	cmd := exec.CommandContext(context.WithoutCancel(tb.Context()), v.program)
	cmd.Stderr = tb.Output()
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	tarrytest.Must(tb, errors.Join(inErr, outErr, cmd.Start()))
	p := &Process{Name: v.Name, tb: tb, cmd: cmd, client: rpc.NewClient(driver.Pipe{ReadCloser: stdout, Writer: stdin})}
	tb.Cleanup(p.Kill)
	p.Has = call[tarry.Capabilities](p, "Open", url)
	return p
}

func call[Reply, Argument any](p *Process, method string, argument Argument) Reply {
	p.tb.Helper()
	var reply Reply
	select {
	case c := <-p.client.Go("Driver."+method, argument, &reply, nil).Done:
		if c.Error != nil {
			p.tb.Fatalf("%s in %s: %v", method, p.Name, c.Error)
		}
	case <-time.After(tarrytest.Patience):
		p.tb.Fatalf("%s in %s did not return", method, p.Name)
	}
	return reply
}

// Kill ends the process as kill -9 does.
func (p *Process) Kill() {
	// Both fail if it has ended already, and Wait reports the signal.
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
}

// Schedule stores tasks.
func (p *Process) Schedule(tasks ...tarry.Task) { call[driver.None](p, "Schedule", tasks) }

// Cancel reports whether the answer was nil.
func (p *Process) Cancel(id string) bool { return call[bool](p, "Cancel", id) }

// Get reads a task from a store.
func (p *Process) Get(id string) tarry.StoredTask { return call[tarry.StoredTask](p, "Get", id) }

// ListDead returns the first page.
func (p *Process) ListDead() []tarry.DeadTask {
	return call[[]tarry.DeadTask](p, "ListDead", driver.None{})
}

// Revive revives tasks from ListDead.
func (p *Process) Revive(tasks []tarry.DeadTask) { call[driver.None](p, "Revive", tasks) }

// Work starts a worker that is named after the version.
func (p *Process) Work(concurrency int) {
	call[driver.None](p, "Work", driver.Work{Name: p.Name, Concurrency: concurrency})
}

// Stop ends the worker gracefully.
func (p *Process) Stop() { call[driver.None](p, "Stop", driver.None{}) }

// Count is len(p.Starts()), at next to no cost to the worker.
func (p *Process) Count() int { return call[int](p, "Count", driver.None{}) }

// Usage is what the process has used so far.
func (p *Process) Usage() usage.Usage { return call[usage.Usage](p, "Usage", driver.None{}) }

// Starts returns every call of the handler so far.
func (p *Process) Starts() []driver.Start {
	p.starts = append(p.starts, call[[]driver.Start](p, "Starts", len(p.starts))...)
	return p.starts
}
