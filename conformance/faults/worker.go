package faults

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/internal/retry"
	"github.com/tarry-go/tarry/internal/usage"
)

// A worker is told what to do through its environment.
const (
	urlVariable    = "TARRY_FAULTS_URL"
	queueVariable  = "TARRY_FAULTS_QUEUE"
	curedVariable  = "TARRY_FAULTS_CURED"  // it survives poison
	seriesVariable = "TARRY_FAULTS_SERIES" // the storm has so many, and it declares its queue's
	doomedVariable = "TARRY_FAULTS_DOOMED" // it kills itself at the end of an occurrence
)

// concurrency is how many handlers a worker runs at once.
const concurrency = 64

// A script is a task's payload, and tells its handler what to do.
type script struct {
	Version   int
	Work      time.Duration
	FailFirst bool
	Poison    bool

	// BeforeKill is how long before a doomed worker's death an occurrence ends. The one
	// that has none brings it about.
	BeforeKill time.Duration `json:",omitzero"`
}

// A line is what a worker writes to its parent.
type line struct {
	Event  *event
	Health *Health
}

// ServeIfWorker returns at once, unless Run has started this process as a worker.
// Then it never returns.
func ServeIfWorker() {
	url := os.Getenv(urlVariable)
	if url == "" {
		return
	}
	if err := serve(url, os.Getenv(queueVariable)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func serve(url, queue string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	var writing sync.Mutex
	out := json.NewEncoder(os.Stdout) // unbuffered, so that kill -9 loses nothing
	write := func(l line) {
		writing.Lock()
		defer writing.Unlock()
		_ = out.Encode(l) // it fails only if the parent is gone
	}
	go func() {
		for requests := bufio.NewScanner(os.Stdin); requests.Scan(); {
			write(line{Health: &Health{HeapBytes: int(usage.LiveHeap()), Goroutines: runtime.NumGoroutine()}})
		}
		os.Exit(1)
	}()

	s, err := tarry.Open(ctx, url)
	if err != nil {
		return err
	}
	if err := redeclare(ctx, s, queue); err != nil {
		return err
	}
	death := sync.OnceValue(func() time.Time { return time.Now().Add(fuse) })
	attempts := 100
	if queue == poisonQueue {
		attempts = 2
	}
	err = s.Run(ctx, queue, func(ctx context.Context, d tarry.Delivery) error {
		e := event{Kind: started, ID: d.ID, Time: time.Now(), Due: d.At, Attempt: d.Attempt, Worker: os.Getpid()}
		var task script
		if err := json.Unmarshal(d.Payload, &task); err != nil {
			return err
		}
		e.Version, e.Retried = task.Version, task.FailFirst
		if d.Repeat != "" {
			e.Occurrence = d.FirstAt
		}
		doomed := d.Repeat != "" && os.Getenv(doomedVariable) != ""
		if doomed {
			task.Work = time.Until(death()) - task.BeforeKill
		}
		write(line{Event: &e})
		if task.Poison && os.Getenv(curedVariable) == "" {
			os.Exit(137) // as abrupt as a signal
		}
		if err := retry.Sleep(ctx, task.Work); err != nil {
			e.Kind, e.Time = interrupted, time.Now()
			write(line{Event: &e})
			return err
		}
		if task.FailFirst && d.Attempt == 1 {
			return errors.New("the workload asks for a retry")
		}
		e.Kind, e.Time = ended, time.Now()
		write(line{Event: &e})
		if doomed && task.BeforeKill == 0 {
			return killSelf()
		}
		return nil
	}, tarry.Concurrency(concurrency), tarry.MaxAttempts(attempts), tarry.Backoff(func(int) time.Duration { return 200 * time.Millisecond }))
	return errors.Join(err, s.Close())
}

// killSelf returns only if it fails.
func killSelf() error {
	self, err := os.FindProcess(os.Getpid())
	if err == nil {
		err = self.Kill()
	}
	if err != nil {
		return err
	}
	select {}
}
