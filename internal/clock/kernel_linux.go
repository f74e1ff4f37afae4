package clock

import (
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tarry-go/tarry/internal/timeheap"
)

var kernel kernelTimer

type place = *timeheap.Entry[*Timer]

// A kernelTimer rings any number of Timers through one timerfd, which is read through Go's
// poller. It has a goroutine only while a Timer is set.
type kernelTimer struct {
	mu      sync.Mutex
	file    *os.File // opened at first use, and never closed
	fd      int
	queue   timeheap.Heap[*Timer]
	armed   time.Time // zero while no goroutine reads the file
	failure error     // once it is set, the runtime's timers serve alone
}

func (k *kernelTimer) set(t *Timer, at time.Time) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.file == nil {
		fd, err := unix.TimerfdCreate(unix.CLOCK_REALTIME, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
		if err != nil {
			return // descriptors may be short only for now
		}
		k.fd, k.file = fd, os.NewFile(uintptr(fd), "timerfd")
	}
	if k.failure != nil {
		return
	}
	k.unqueue(t)
	t.place = k.queue.Push(at, t)
	if idle := k.armed.IsZero(); idle || at.Before(k.armed) {
		k.arm(at)
		if idle {
			go k.serve()
		}
	}
}

func (k *kernelTimer) remove(t *Timer) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.unqueue(t) && k.queue.Len() == 0 {
		k.arm(time.Now().Round(0)) // so that the goroutine ends
	}
}

func (k *kernelTimer) unqueue(t *Timer) (was bool) {
	if t.place == nil {
		return false
	}
	k.queue.Remove(t.place)
	t.place = nil
	return true
}

// arm sets an absolute time, which the kernel keeps to through a step of the clock.
func (k *kernelTimer) arm(at time.Time) {
	k.armed = at
	value, err := unix.TimeToTimespec(at)
	if err != nil { // it is after 2038, on a 32-bit machine
		k.armed = time.Now().Round(0).Add(time.Hour)
		value = unix.NsecToTimespec(k.armed.UnixNano())
	}
	k.failure = unix.TimerfdSettime(k.fd, unix.TFD_TIMER_ABSTIME, &unix.ItimerSpec{Value: value}, nil)
}

func (k *kernelTimer) serve() {
	var expiries [8]byte
	for more := true; more; {
		_, err := k.file.Read(expiries[:])
		more = k.ringDue(err)
	}
}

// ringDue reports whether there is more to wait for.
func (k *kernelTimer) ringDue(readErr error) (more bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if readErr != nil {
		k.failure = readErr
		return false
	}
	now := time.Now()
	for t, ok := k.queue.PopDue(now); ok; t, ok = k.queue.PopDue(now) {
		t.place = nil
		if t.runtime.Stop() { // or else that was first
			go t.f()
		}
	}
	k.armed = time.Time{}
	if first := k.queue.First(); first != nil {
		k.arm(first.At)
	}
	return !k.armed.IsZero()
}
