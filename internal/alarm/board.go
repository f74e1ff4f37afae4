package alarm

import (
	"slices"
	"sync"
	"time"
)

// A Board holds the alarms of a backend's consumers, by queue. The zero value
// is ready to use.
type Board struct {
	mu     sync.RWMutex
	queues map[string][]*Alarm
}

// Add returns a new alarm for a consumer of queue.
func (b *Board) Add(queue string) *Alarm {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.queues == nil {
		b.queues = map[string][]*Alarm{}
	}
	a := &Alarm{changed: make(chan struct{}, 1)}
	b.queues[queue] = append(b.queues[queue], a)
	return a
}

// Remove undoes Add.
func (b *Board) Remove(queue string, a *Alarm) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.queues[queue] = slices.DeleteFunc(b.queues[queue], func(other *Alarm) bool { return other == a })
	if len(b.queues[queue]) == 0 {
		delete(b.queues, queue)
	}
}

// Set tells the consumers of queue that a task is due at t.
func (b *Board) Set(queue string, t time.Time) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	for _, a := range b.queues[queue] {
		a.Set(t)
	}
}

// Nudge nudges the consumers of every queue.
func (b *Board) Nudge() {
	b.mu.RLock()
	defer b.mu.RUnlock()
	for _, alarms := range b.queues {
		for _, a := range alarms {
			a.Nudge()
		}
	}
}
