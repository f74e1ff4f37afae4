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
	turn   chan struct{} // a lock that a caller can give up on
	log    *deadLog
	expiry *time.Timer
}

func (d *deadLogs) get(queue string) *cachedLog {
	d.mu.Lock()
	defer d.mu.Unlock()
	c := d.byQueue[queue]
	if c == nil || !c.expiry.Reset(deadLogIdle) {
		c = &cachedLog{turn: make(chan struct{}, 1)}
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

// withDeadLog lends a queue's log, freshly measured, unless it has none.
func (b *broker) withDeadLog(ctx context.Context, queue string, read func(*deadLog) error) error {
	topic := b.topic(deadTopic, queue)
	parts, err := b.deadRoute(ctx, topic)
	if err != nil || len(parts) == 0 {
		return err
	}
	c := b.deadLogs.get(queue)
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	places := readable(topic, parts)
	err = errOutdated
	if c.log != nil && slices.EqualFunc(c.log.parts, places, func(p *logPart, q place) bool { return p.place == q }) {
		err = c.log.measure(ctx)
	}
	if errors.Is(err, errOutdated) {
		c.log, err = b.openDeadLog(ctx, places)
	}
	if err != nil {
		return err
	}
	return read(c.log)
}
