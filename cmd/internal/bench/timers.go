package bench

import (
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/tarry-go/tarry/internal/clock"
	"github.com/tarry-go/tarry/internal/timeheap"
)

const afterFuncName = "time.AfterFunc"

// Timers store nothing. They show what the Go runtime allows, and on Linux what the machine does.
func Timers() []Subject {
	subjects := []Subject{{Name: afterFuncName, Only: []string{"steady", "burst", "ramp"}, Open: func(context.Context, int) (System, error) {
		return &goTimers{inProcess: newInProcess()}, nil
	}}}
	if runtime.GOOS != "linux" {
		return subjects
	}
	return append(subjects, Subject{Name: "kernel timer", Only: []string{"steady", "ramp"}, Open: func(context.Context, int) (System, error) {
		k := &kernelTimer{inProcess: newInProcess()}
		k.timer = clock.NewTimer(k.startDue)
		return k, nil
	}})
}

// inProcess is the worker of a System that starts its tasks itself.
type inProcess struct {
	ready   chan struct{} // closed once started is set
	started func(id string)
}

func newInProcess() inProcess { return inProcess{ready: make(chan struct{})} }

func (p *inProcess) Work(ctx context.Context, started func(string)) error {
	p.started = started
	close(p.ready)
	<-ctx.Done()
	return nil
}

type goTimers struct {
	inProcess
	mu     sync.Mutex
	timers []*time.Timer
}

func (g *goTimers) Schedule(_ context.Context, tasks ...Task) error {
	<-g.ready
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, t := range tasks {
		g.timers = append(g.timers, time.AfterFunc(time.Until(t.At), func() { g.started(t.ID) }))
	}
	return nil
}

func (g *goTimers) Close() error {
	for _, timer := range g.timers {
		timer.Stop()
	}
	return nil
}

type kernelTimer struct {
	inProcess
	mu    sync.Mutex
	timer *clock.Timer
	ids   timeheap.Heap[string]
}

func (k *kernelTimer) Schedule(_ context.Context, tasks ...Task) error {
	<-k.ready
	defer k.startDue()
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, t := range tasks {
		k.ids.Push(t.At, t.ID)
	}
	return nil
}

func (k *kernelTimer) startDue() {
	k.mu.Lock()
	defer k.mu.Unlock()
	for id, ok := k.ids.PopDue(time.Now()); ok; id, ok = k.ids.PopDue(time.Now()) {
		k.started(id)
	}
	if next := k.ids.First(); next != nil {
		k.timer.Set(next.At)
	}
}

func (k *kernelTimer) Close() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.ids = timeheap.Heap[string]{}
	k.timer.Stop()
	return nil
}
