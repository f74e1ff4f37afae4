package rocketlevels

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/retry"
	"github.com/tarry-go/tarry/rocketlevels/internal/remoting"
)

const (
	// routeAge is how long a route is used before it is looked up again.
	routeAge = 5 * time.Second
	// staleAge is when that is worth waiting for. A broker takes messages even after
	// it has been made read-only, and may be about to go for good.
	staleAge = 30 * time.Second
)

// A messageQueue is RocketMQ's partition of a topic, with the address of its master:
// "" while that is away. Variables are named mq, since a queue is one of tarry's.
type messageQueue struct {
	remoting.Queue
	master string
}

func readable(topic string, route []remoting.BrokerRoute) []messageQueue {
	return messageQueuesOf(topic, route, func(r remoting.BrokerRoute) int { return r.Readable })
}

func writable(topic string, route []remoting.BrokerRoute) []messageQueue {
	all := messageQueuesOf(topic, route, func(r remoting.BrokerRoute) int { return r.Writable })
	return slices.DeleteFunc(all, func(mq messageQueue) bool { return mq.master == "" })
}

func messageQueuesOf(topic string, route []remoting.BrokerRoute, count func(remoting.BrokerRoute) int) (mqs []messageQueue) {
	for _, brokerRoute := range route {
		for id := range count(brokerRoute) {
			mqs = append(mqs, messageQueue{remoting.Queue{Topic: topic, Broker: brokerRoute.Name, ID: id}, brokerRoute.Master()})
		}
	}
	return mqs
}

// firstOnEachMaster returns one message queue on each master.
func firstOnEachMaster(mqs []messageQueue) []messageQueue {
	return slices.DeleteFunc(slices.Clone(mqs), func(mq messageQueue) bool { return mq.ID > 0 || mq.master == "" })
}

// routes remembers where each topic can be written.
type routes struct {
	mu      sync.Mutex
	byTopic map[string]*cachedRoute
}

// A cachedRoute is one lookup of a topic's writable message queues. It has them, or an
// error, once it is ready.
type cachedRoute struct {
	ready chan struct{}
	mqs   []messageQueue
	err   error
	asked time.Time // guarded by the mutex of routes
}

// writableQueues returns where a topic can be written, and has it created if need be.
func (b *rocketBackend) writableQueues(ctx context.Context, topic string) ([]messageQueue, error) {
	b.routes.mu.Lock()
	r := b.routes.byTopic[topic]
	switch {
	case r == nil || isClosed(r.ready) && r.err != nil:
		r = b.replaceRoute(topic, func(ctx context.Context) ([]messageQueue, error) { return b.findOrCreate(ctx, topic) })
	case !isClosed(r.ready):
	case time.Since(r.asked) > staleAge:
		old := r.mqs
		r = b.replaceRoute(topic, func(ctx context.Context) ([]messageQueue, error) {
			ctx, cancel := context.WithTimeout(ctx, slowAnswer)
			defer cancel()
			return b.findOrKeep(ctx, topic, old)
		})
	case time.Since(r.asked) > routeAge:
		r.asked = time.Now()
		b.hosts.background(func(ctx context.Context) { b.refreshRoute(ctx, topic, r) })
	}
	b.routes.mu.Unlock()
	select {
	case <-r.ready:
		return r.mqs, r.err
	case <-b.hosts.life.Done():
		return nil, backend.ErrClosed
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// relocate returns mq with its master's latest known address, which a failover changes.
func (b *rocketBackend) relocate(ctx context.Context, mq messageQueue) messageQueue {
	mqs, _ := b.writableQueues(ctx, mq.Topic) // the old address may still do
	if i := slices.IndexFunc(mqs, func(q messageQueue) bool { return q.Broker == mq.Broker }); i >= 0 {
		mq.master = mqs[i].master
	}
	return mq
}

// replaceRoute has callers wait for find. It is called with the mutex of routes held.
func (b *rocketBackend) replaceRoute(topic string, find func(context.Context) ([]messageQueue, error)) *cachedRoute {
	r := &cachedRoute{ready: make(chan struct{}), asked: time.Now()}
	b.routes.byTopic[topic] = r
	b.hosts.background(func(ctx context.Context) {
		defer close(r.ready)
		r.mqs, r.err = find(ctx)
	})
	return r
}

// refreshRoute lets callers go on with the old route meanwhile.
func (b *rocketBackend) refreshRoute(ctx context.Context, topic string, old *cachedRoute) {
	r := &cachedRoute{ready: old.ready, asked: time.Now()}
	r.mqs, r.err = b.findOrKeep(ctx, topic, old.mqs)
	b.routes.mu.Lock()
	defer b.routes.mu.Unlock()
	if b.routes.byTopic[topic] == old {
		b.routes.byTopic[topic] = r
	}
}

// findOrKeep returns the old message queues if no name server knows better.
func (b *rocketBackend) findOrKeep(ctx context.Context, topic string, old []messageQueue) ([]messageQueue, error) {
	if route, err := b.nameServers.route(ctx, topic); err == nil && len(route) > 0 {
		return needWritable(topic, route)
	}
	return old, nil
}

func (b *rocketBackend) forgetRoute(topic string) {
	b.routes.mu.Lock()
	defer b.routes.mu.Unlock()
	delete(b.routes.byTopic, topic)
}

func needWritable(topic string, route []remoting.BrokerRoute) ([]messageQueue, error) {
	if mqs := writable(topic, route); len(mqs) > 0 {
		return mqs, nil
	}
	return nil, fmt.Errorf("no broker takes messages for %s", topic)
}

func (b *rocketBackend) findOrCreate(ctx context.Context, topic string) ([]messageQueue, error) {
	route, err := b.nameServers.route(ctx, topic)
	if err == nil && len(route) == 0 {
		return b.create(ctx, topic)
	}
	if err != nil {
		return nil, err
	}
	return needWritable(topic, route)
}

// create has every master that is willing create a topic, by sending it an empty
// message. Left to its first task, the topic would be on one alone.
func (b *rocketBackend) create(ctx context.Context, topic string) ([]messageQueue, error) {
	route, err := b.nameServers.route(ctx, remoting.TemplateTopic)
	if err != nil {
		return nil, err
	}
	if len(route) == 0 {
		return nil, b.explainNoTopic(ctx, topic)
	}
	for i := range route {
		route[i].Writable = min(route[i].Writable, remoting.NewQueues)
	}
	mqs, err := needWritable(topic, route)
	var creating sync.WaitGroup
	for _, mq := range firstOnEachMaster(mqs) {
		creating.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, 2*slowAnswer)
			defer cancel()
			_ = b.probe(ctx, mq) // the caller's own message meets the same fault
		})
	}
	creating.Wait()
	return mqs, err
}

var errNoBroker = errors.New("the name server knows no broker")

func (b *rocketBackend) explainNoTopic(ctx context.Context, topic string) error {
	known, err := b.nameServers.topics(ctx)
	switch {
	case err != nil:
		return err
	case !isTopicMissing(known, topic): // a broker or the name server has only just started
		return errNoBroker
	}
	return fmt.Errorf("%w topic: %s does not exist, and the brokers have autoCreateTopicEnable off; run: %s",
		backend.ErrInvalid, topic, b.createTopicCommand(topic))
}

// isTopicMissing reports whether a topic is missing, and no broker will create it.
func isTopicMissing(known []string, topic string) bool {
	return len(known) > 0 && !slices.Contains(known, topic) && !slices.Contains(known, remoting.TemplateTopic)
}

// ensureTopic sends a topic an empty message, which checks the credentials,
// and returns its route once a name server knows it.
func (b *rocketBackend) ensureTopic(ctx context.Context, topic string) ([]remoting.BrokerRoute, error) {
	if _, err := b.produce(ctx, topic, 0, emptyMessage(nil)); err != nil {
		return nil, err
	}
	return b.awaitRoute(ctx, topic)
}

// awaitRoute is for a topic that a message may just have created.
func (b *rocketBackend) awaitRoute(ctx context.Context, topic string) ([]remoting.BrokerRoute, error) {
	ctx, cancel := context.WithTimeout(ctx, retry.CallTimeout)
	defer cancel()
	for failures := 1; ; failures++ {
		if route, err := b.nameServers.route(ctx, topic); err != nil || len(route) > 0 {
			return route, describe("find "+topic, err)
		}
		if err := retry.Outage.Wait(ctx, failures); err != nil {
			return nil, describe("wait for the name server to learn of "+topic, err)
		}
	}
}

// routeIfAny returns none only if there are brokers, and none of them has the topic.
func (b *rocketBackend) routeIfAny(ctx context.Context, topic string) ([]remoting.BrokerRoute, error) {
	route, err := b.nameServers.route(ctx, topic)
	if err != nil || len(route) > 0 {
		return route, err
	}
	if brokers, err := b.nameServers.brokers(ctx); err != nil || len(brokers) == 0 {
		return nil, cmp.Or(err, errNoBroker)
	}
	return nil, nil
}
