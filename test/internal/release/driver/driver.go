// Package driver is a user's program that a test steers through net/rpc. It is
// built against every release, so it may use only the API of the oldest.
package driver

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/rpc"
	"os"
	"sync"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/internal/usage"
)

// A worker does these to a task that has one as a header, with the worker's name as
// its value. Any other task succeeds.
const (
	Fail = "fail-on"
	Hang = "hang-on"
	Die  = "die-on"
)

// Reason is the error of a task that was told to Die.
const Reason = "told to die: ☠"

// Work describes a worker on the default queue.
type Work struct {
	Name        string
	Concurrency int
}

// A Start is one call of the handler.
type Start struct {
	tarry.Delivery
	Time   time.Time
	Failed bool
}

// None is the argument or reply of a call that has none.
type None struct{}

// A Pipe joins two halves into a connection.
type Pipe struct {
	io.ReadCloser
	io.Writer
}

// Serve answers calls until conn ends.
func Serve(conn io.ReadWriteCloser) error {
	if err := rpc.Register(&Driver{}); err != nil {
		return err
	}
	rpc.ServeConn(conn)
	return nil
}

// A Driver has the methods that a test calls, one at a time and Open first.
type Driver struct {
	s    tarry.Scheduler
	stop func() error

	mu     sync.Mutex
	starts []Start
}

// Open opens the scheduler.
func (d *Driver) Open(url string, has *tarry.Capabilities) (err error) {
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	if d.s, err = tarry.Open(context.Background(), url, tarry.Logger(logger)); err == nil {
		*has = d.s.Capabilities()
	}
	return err
}

// Schedule stores tasks.
func (d *Driver) Schedule(tasks []tarry.Task, _ *None) error {
	_, err := d.s.ScheduleBatch(context.Background(), tasks)
	return err
}

// Cancel reports whether the answer was nil.
func (d *Driver) Cancel(id string, cancelled *bool) error {
	err := d.s.Cancel(context.Background(), "", id)
	*cancelled = err == nil
	if errors.Is(err, tarry.ErrRunning) || errors.Is(err, tarry.ErrNotFound) {
		return nil
	}
	return err
}

// Get reads a task from a store.
func (d *Driver) Get(id string, task *tarry.StoredTask) (err error) {
	*task, err = tarry.Get(context.Background(), d.s, "", id)
	return err
}

// ListDead returns the first page.
func (d *Driver) ListDead(_ None, tasks *[]tarry.DeadTask) (err error) {
	*tasks, _, err = tarry.ListDead(context.Background(), d.s, "", tarry.Page{})
	return err
}

// Revive revives tasks from ListDead.
func (d *Driver) Revive(tasks []tarry.DeadTask, _ *None) error {
	return tarry.Revive(context.Background(), d.s, tasks...)
}

// Work starts the worker.
func (d *Driver) Work(w Work, _ *None) error {
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	d.stop = func() error {
		cancel()
		return <-ended
	}
	go func() {
		ended <- d.s.Run(ctx, "", d.handler(w.Name), tarry.Concurrency(w.Concurrency), tarry.MaxAttempts(10_000),
			tarry.Backoff(func(int) time.Duration { return time.Second }))
	}()
	return nil
}

func (d *Driver) handler(name string) tarry.Handler {
	return func(ctx context.Context, task tarry.Delivery) (err error) {
		now := time.Now()
		switch name {
		case task.Headers[Fail], task.Headers[Hang]:
			err = errors.New("told to fail")
		case task.Headers[Die]:
			err = tarry.Permanent(errors.New(Reason))
		}
		d.mu.Lock()
		d.starts = append(d.starts, Start{Delivery: task, Time: now, Failed: err != nil})
		d.mu.Unlock()
		if task.Headers[Hang] == name {
			<-ctx.Done()
		}
		return err
	}
}

// Stop ends the worker gracefully.
func (d *Driver) Stop(None, *None) error { return d.stop() }

// Count is the number of starts so far.
func (d *Driver) Count(_ None, n *int) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	*n = len(d.starts)
	return nil
}

// Usage is what the process has used so far.
func (d *Driver) Usage(_ None, used *usage.Usage) error {
	var ok bool
	if *used, ok = usage.Read(); !ok {
		return errors.ErrUnsupported
	}
	return nil
}

// Starts returns those from an index on.
func (d *Driver) Starts(from int, starts *[]Start) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	*starts = d.starts[from:]
	return nil
}
