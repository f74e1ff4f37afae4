package rocketlevels

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// deadLogIdle is how long a dead log is remembered after its last page.
const deadLogIdle = time.Minute

// deadLogs remembers the logs that are being listed, so that a walk reads each once.
type deadLogs struct {
	mu      sync.Mutex
	byQueue map[string]*cachedLog
}

type cachedLog struct {
	lock   chan struct{} // a lock that a caller can give up on
	log    *deadLog
	expiry *time.Timer
}

func (d *deadLogs) get(queue string) *cachedLog {
	d.mu.Lock()
	defer d.mu.Unlock()
	c := d.byQueue[queue]
	if c == nil || !c.expiry.Reset(deadLogIdle) {
		c = &cachedLog{lock: make(chan struct{}, 1)}
		c.expiry = time.AfterFunc(deadLogIdle, func() {
			d.mu.Lock()
			defer d.mu.Unlock()
			if d.byQueue[queue] == c {
				delete(d.byQueue, queue)
			}
		})
		d.byQueue[queue] = c
	}
	return c
}

func (d *deadLogs) close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, c := range d.byQueue {
		c.expiry.Stop()
	}
}

// withDeadLog calls read with a queue's log, locked and with fresh bounds. It does not
// call it if the queue has no dead topic.
func (b *rocketBackend) withDeadLog(ctx context.Context, queue string, read func(*deadLog) error) error {
	topic := b.topic(deadTopic, queue)
	route, err := b.routeIfAny(ctx, topic)
	if err != nil || len(route) == 0 {
		return err
	}
	c := b.deadLogs.get(queue)
	select {
	case c.lock <- struct{}{}:
		defer func() { <-c.lock }()
	case <-ctx.Done():
		return ctx.Err()
	}
	mqs := readable(topic, route)
	err = errOutdated
	if c.log != nil && slices.EqualFunc(c.log.queues, mqs, func(q *logQueue, mq messageQueue) bool { return q.messageQueue == mq }) {
		err = c.log.refreshBounds(ctx)
	}
	if errors.Is(err, errOutdated) {
		c.log, err = b.openDeadLog(ctx, mqs)
	}
	if err != nil {
		return err
	}
	return read(c.log)
}
