package tarrytest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tarry-go/tarry"
)

const childURL = "TARRY_TEST_CHILD_URL"

// Main is the TestMain of a package that starts processes. It runs the tests
// and checks for leaked goroutines or, in a child, serves its parent.
func Main(m *testing.M) {
	url := os.Getenv(childURL)
	if url == "" {
		goleak.VerifyTestMain(m)
		return
	}
	if err := serve(context.Background(), url); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// A request sets one of its fields.
type request struct {
	Schedule []tarry.Task
	Cancel   *tarry.Task
	MoveTo   string // a URL
	Hang     string // a queue to take one task from, and never finish it
}

type reply struct {
	Tasks []tarry.Task
	Error string
}

// A Process is a scheduler in another process, reached through a pipe.
type Process struct {
	cmd *exec.Cmd

	mu       sync.Mutex
	requests *json.Encoder
	replies  *json.Decoder
}

// Start opens url in a child process, whose environment has env added.
func Start(tb testing.TB, url string, env ...string) *Process {
	tb.Helper()
	self, err := os.Executable()
	Must(tb, err)
	cmd := exec.CommandContext(context.WithoutCancel(tb.Context()), self)
	cmd.Env = append(append(os.Environ(), childURL+"="+url), env...)
	cmd.Stderr = os.Stderr
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	Must(tb, errors.Join(inErr, outErr, cmd.Start()))
	p := &Process{cmd: cmd, requests: json.NewEncoder(stdin), replies: json.NewDecoder(stdout)}
	tb.Cleanup(p.Kill)
	return p
}

// Kill ends the process as kill -9 does.
func (p *Process) Kill() {
	// Both fail if it has ended already, and Wait reports the signal.
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
}

// Schedule implements tarry.Producer.
func (p *Process) Schedule(ctx context.Context, t tarry.Task) (tarry.Task, error) {
	tasks, err := p.ScheduleBatch(ctx, []tarry.Task{t})
	if err != nil {
		return t, err
	}
	return tasks[0], nil
}

// ScheduleBatch implements tarry.Producer.
func (p *Process) ScheduleBatch(_ context.Context, ts []tarry.Task) ([]tarry.Task, error) {
	return p.call(request{Schedule: ts})
}

// Cancel implements tarry.Producer.
func (p *Process) Cancel(_ context.Context, queue, id string) error {
	_, err := p.call(request{Cancel: &tarry.Task{Queue: queue, ID: id}})
	return err
}

// Hang returns once the process is running a task that it will never finish.
func (p *Process) Hang(queue string) error {
	_, err := p.call(request{Hang: queue})
	return err
}

// Move returns once the process has moved its namespace to another.
func (p *Process) Move(url string) error {
	_, err := p.call(request{MoveTo: url})
	return err
}

func (p *Process) call(req request) ([]tarry.Task, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var r reply
	if err := errors.Join(p.requests.Encode(req), p.replies.Decode(&r)); err != nil {
		return nil, fmt.Errorf("child process: %w", err)
	}
	if r.Error != "" {
		return nil, errors.New(r.Error)
	}
	return r.Tasks, nil
}

func serve(ctx context.Context, url string) error {
	s, err := tarry.Open(ctx, url)
	if err != nil {
		return err
	}
	requests, replies := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var req request
		if err := requests.Decode(&req); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		var r reply
		switch {
		case req.Cancel != nil:
			err = s.Cancel(ctx, req.Cancel.Queue, req.Cancel.ID)
		case req.MoveTo != "":
			err = moveTo(ctx, s, req.MoveTo)
		case req.Hang != "":
			err = hang(ctx, s, req.Hang)
		default:
			r.Tasks, err = s.ScheduleBatch(ctx, req.Schedule)
		}
		if err != nil {
			r.Error = err.Error()
		}
		if err := replies.Encode(r); err != nil {
			return err
		}
	}
}

func moveTo(ctx context.Context, from tarry.Scheduler, url string) error {
	to, err := tarry.Open(ctx, url)
	if err != nil {
		return err
	}
	_, err = tarry.Move(ctx, from, to)
	return errors.Join(err, to.Close())
}

func hang(ctx context.Context, s tarry.Scheduler, queue string) error {
	started := make(chan error)
	go func() {
		started <- s.Run(ctx, queue, func(context.Context, tarry.Delivery) error {
			started <- nil
			select {}
		}, tarry.Concurrency(1))
	}()
	select {
	case err := <-started:
		return err
	case <-time.After(Patience):
		return errors.New("no task came")
	}
}
