package benchmarks

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

// A timedWorker keeps the times at which a worker's handlers start.
type timedWorker struct {
	kill func()

	mu    sync.Mutex
	times []time.Time
}

func (w *timedWorker) add(start time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.times = append(w.times, start)
}

func (w *timedWorker) starts() []time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.times)
}

// workerVariable makes the test binary a worker. It holds a workerSpec, as JSON.
const workerVariable = "TARRY_BENCH_WORKER"

type workerSpec struct {
	URL     string
	Limit   int           // starts a second, or zero
	Handler time.Duration // how long each takes
}

func startWorker(b *testing.B, spec workerSpec) *timedWorker {
	text, err := json.Marshal(spec)
	tarrytest.Must(b, err)
	self, err := os.Executable()
	tarrytest.Must(b, err)
	cmd := exec.CommandContext(b.Context(), self)
	cmd.Env, cmd.Stderr = append(os.Environ(), workerVariable+"="+string(text)), os.Stderr
	stdout, err := cmd.StdoutPipe()
	tarrytest.Must(b, err)
	tarrytest.Must(b, cmd.Start())
	w := &timedWorker{}
	var reading sync.WaitGroup
	reading.Go(func() {
		for nanoseconds := int64(0); ; w.add(time.Unix(0, nanoseconds)) {
			if _, err := fmt.Fscanln(stdout, &nanoseconds); err != nil {
				return
			}
		}
	})
	w.kill = sync.OnceFunc(func() {
		_ = cmd.Process.Kill() // it may have ended already
		reading.Wait()
		_ = cmd.Wait() // it reports the signal
	})
	b.Cleanup(w.kill)
	return w
}

// serveWorker writes the time of each start, until it is killed.
func serveWorker(ctx context.Context, text string, out io.Writer) error {
	var spec workerSpec
	if err := json.Unmarshal([]byte(text), &spec); err != nil {
		return err
	}
	var opts []tarry.RunOption
	if spec.Limit > 0 {
		opts = append(opts, tarry.RateLimit(spec.Limit, time.Second))
	}
	s, err := tarry.Open(ctx, spec.URL)
	if err != nil {
		return err
	}
	return s.Run(ctx, "", func(context.Context, tarry.Delivery) error {
		_, err := fmt.Fprintln(out, time.Now().UnixNano())
		time.Sleep(spec.Handler)
		return err
	}, opts...)
}
