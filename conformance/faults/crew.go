package faults

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"
)

// A crew is the worker processes of a run.
type crew struct {
	url       string
	history   *history
	log       logTail
	processes []*process
}

type process struct {
	*os.Process
	requests io.Writer
	healths  chan Health
	exited   chan struct{}
}

func (c *crew) hire(queue string, env ...string) (*process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(context.Background(), self)
	cmd.Env = slices.Concat(os.Environ(), []string{urlVariable + "=" + c.url, queueVariable + "=" + queue}, env)
	cmd.Stderr = &c.log
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return nil, err
	}
	p := &process{Process: cmd.Process, requests: stdin, healths: make(chan Health, 1), exited: make(chan struct{})}
	go func() {
		defer close(p.exited)
		for lines := json.NewDecoder(stdout); ; {
			var l line
			if lines.Decode(&l) != nil {
				break
			}
			if l.Event != nil {
				c.history.add(*l.Event)
			} else if l.Health != nil {
				p.healths <- *l.Health
			}
		}
		fmt.Fprintf(&c.log, "process %d of queue %s ended: %v\n", p.Pid, queue, cmd.Wait())
	}()
	c.processes = append(c.processes, p)
	return p, nil
}

func (c *crew) dismiss() {
	for _, p := range c.processes {
		p.kill()
	}
}

func (p *process) kill() {
	_ = p.Kill() // it may have ended already
	<-p.exited
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

func (p *process) health() (Health, error) {
	if _, err := fmt.Fprintln(p.requests); err != nil {
		return Health{}, err
	}
	select {
	case h := <-p.healths:
		return h, nil
	case <-time.After(patience):
		return Health{}, errors.New("a worker did not report its health")
	}
}

// A logTail keeps the last of what the workers log, and the first panic or data race.
type logTail struct {
	mu      sync.Mutex
	lines   []string
	crashed bool
}

func (l *logTail) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for text := range strings.Lines(string(p)) {
		l.crashed = l.crashed || strings.Contains(text, "DATA RACE") || strings.HasPrefix(text, "panic: ")
		if !strings.Contains(text, "the workload asks") && (!l.crashed || len(l.lines) < 120) {
			l.lines = append(l.lines, text)
		}
	}
	if !l.crashed {
		l.lines = l.lines[max(0, len(l.lines)-30):]
	}
	return len(p), nil
}

func (l *logTail) tail() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Join(l.lines, "")
}

func (l *logTail) sawCrash() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.crashed
}
