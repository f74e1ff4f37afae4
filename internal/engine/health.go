package engine

import (
	"context"
	"runtime/debug"
	"sync"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/retry"
)

// calm is longer than the pause between the tries of a call that keeps failing.
const calm = 3 * time.Second

// A health passes a worker's failures on to the user's hooks, and makes outages of them.
// It implements outage.Watcher.
type health struct {
	worker   *worker
	life     context.Context
	end      context.CancelFunc
	watching sync.WaitGroup

	mu       sync.Mutex
	inOutage bool
	failedAt time.Time
}

// start has the hooks called with the values of ctx.
func (h *health) start(ctx context.Context, w *worker) {
	h.worker = w
	h.life, h.end = context.WithCancel(context.WithoutCancel(ctx))
}

// stop ends any outage.
func (h *health) stop() {
	h.mu.Lock()
	h.end()
	h.mu.Unlock()
	h.watching.Wait()
}

func (h *health) Failed(ctx context.Context, err error, isOutage bool) {
	w := h.worker
	if ctx.Err() != nil {
		return
	}
	if isOutage && w.OnOutage != nil {
		h.mu.Lock()
		h.failedAt = time.Now()
		if !h.inOutage && h.life.Err() == nil {
			h.inOutage = true
			h.watching.Go(func() { h.watch(err) })
		}
		h.mu.Unlock()
	}
	if w.OnFailure != nil {
		h.guard(func() { w.OnFailure(h.life, w.queue, err) })
	}
}

// watch asks the server itself, since a Fetch that has recovered says nothing until a task is due.
func (h *health) watch(cause error) {
	w, ended := h.worker, func() {}
	h.guard(func() { ended = w.OnOutage(h.life, w.queue, cause) })
	defer h.guard(ended)
	for retry.Sleep(h.life, calm/6) == nil {
		if h.isCalm(false) && h.ping() == nil && h.isCalm(true) {
			return
		}
	}
}

// isCalm reports whether the last failure was some time ago, and can end the outage if so.
func (h *health) isCalm(endOutage bool) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	isCalm := time.Since(h.failedAt) >= calm
	h.inOutage = !isCalm || !endOutage
	return isCalm
}

func (h *health) ping() error {
	pinger, ok := backend.Optional[backend.Pinger](h.worker.backend)
	if !ok {
		return nil
	}
	ctx, cancel := context.WithTimeout(h.life, retry.CallTimeout)
	defer cancel()
	return pinger.Ping(ctx)
}

func (h *health) guard(hook func()) {
	defer func() {
		if p := recover(); p != nil {
			h.worker.logger.Error("tarry: an observer panicked", "panic", p, "stack", string(debug.Stack()))
		}
	}()
	hook()
}
