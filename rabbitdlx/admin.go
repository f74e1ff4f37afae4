package rabbitdlx

import (
	"context"
	"fmt"
	"slices"

	"github.com/tarry-go/tarry/backend"
)

// Ping implements backend.Pinger. It dials, since a connection that is open may be dead.
func (b *broker) Ping(ctx context.Context) error {
	return describe("connect", b.withDeclarer(ctx, func(*declarer) {}))
}

// Find implements doctor.Finder.
func (b *broker) Find(ctx context.Context, queue string) error {
	// Either queue will do. If only one is missing, it was deleted, and the name is right.
	names := []string{b.name("parked"), b.name("index")}
	if queue != "" {
		names = []string{b.name("queue", queue), b.name("dead", queue)}
	}
	var found bool
	if err := b.withDeclarer(ctx, func(d *declarer) { found = slices.ContainsFunc(names, d.findQueue) }); err != nil || found {
		return describe("look for "+names[0], err)
	}
	return fmt.Errorf("%w: the broker has no queue %s", backend.ErrNotFound, names[0])
}

// RemoveQueue implements doctor.QueueRemover. It cannot reach tasks that still
// wait in a rung, and those will bring the queue back.
func (b *broker) RemoveQueue(ctx context.Context, queue string) error {
	b.router.forget(route{queue: queue})
	b.router.forget(route{journal: queue})
	b.router.forget(route{journal: digestsKey(queue)})
	dead, entries := b.name("dead", queue), b.name("journal", queue)
	err := b.withDeclarer(ctx, func(d *declarer) {
		for _, name := range []string{b.name("queue", queue), dead, entries, b.name("journal", digestsKey(queue)), b.name("paused", queue)} {
			d.deleteQueue(name)
		}
	})
	if err == nil {
		_, err = b.readIndex(ctx, dead, entries)
	}
	return describe("remove the queue "+queue, err)
}

// Drop implements backend.Dropper.
func (b *broker) Drop(ctx context.Context) error {
	b.stopBackground()
	entries, err := b.readIndex(ctx)
	if err != nil {
		return describe("drop the namespace", err)
	}
	return describe("drop the namespace", b.withDeclarer(ctx, func(d *declarer) {
		var names []string
		for _, ttl := range rungs.Rungs {
			names = append(names, b.rungName(ttl))
		}
		for _, delay := range b.namesOf("delay", entries) {
			names = append(names, b.name("delay", delay))
		}
		for _, queue := range b.namesOf("journal", entries) {
			names = append(names, b.name("journal", queue), b.name("journal", digestsKey(queue)), b.name("paused", queue))
		}
		for _, queue := range b.namesOf("dead", entries) {
			names = append(names, b.name("queue", queue), b.name("dead", queue))
		}
		for _, name := range append(names, b.name("due"), b.name("parked"), b.name("index")) {
			d.do(func() error { return d.ch.ExchangeDelete(name, false, false) })
			d.deleteQueue(name)
		}
	}))
}
