package rocketlevels

import (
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

// A place is a message queue, and where its master is: "" while that is away.
type place struct {
	remoting.Queue
	master string
}

func readable(topic string, parts []remoting.Part) []place {
	return placesOf(topic, parts, func(p remoting.Part) int { return p.Readable })
}

func writable(topic string, parts []remoting.Part) []place {
	all := placesOf(topic, parts, func(p remoting.Part) int { return p.Writable })
	return slices.DeleteFunc(all, func(p place) bool { return p.master == "" })
}

func placesOf(topic string, parts []remoting.Part, count func(remoting.Part) int) (places []place) {
	for _, part := range parts {
		for id := range count(part) {
			places = append(places, place{remoting.Queue{Topic: topic, Broker: part.Name, ID: id}, part.Master()})
		}
	}
	return places
}

// firstOfEach returns one place on each master.
func firstOfEach(places []place) []place {
	return slices.DeleteFunc(slices.Clone(places), func(p place) bool { return p.ID > 0 || p.master == "" })
}

// routes remembers where each topic can be written.
type routes struct {
	mu      sync.Mutex
	byTopic map[string]*route
}

// A route has places or an error once it is ready.
type route struct {
	ready  chan struct{}
	places []place
	err    error
	asked  time.Time // guarded by the mutex of routes
}

// placesFor returns where a topic can be written, and has it created if need be.
func (b *broker) placesFor(ctx context.Context, topic string) ([]place, error) {
	b.routes.mu.Lock()
	r := b.routes.byTopic[topic]
	switch {
	case r == nil || isClosed(r.ready) && r.err != nil:
		r = b.replaceRoute(topic, func(ctx context.Context) ([]place, error) { return b.findOrCreate(ctx, topic) })
	case !isClosed(r.ready):
	case time.Since(r.asked) > staleAge:
		old := r.places
		r = b.replaceRoute(topic, func(ctx context.Context) ([]place, error) {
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
		return r.places, r.err
	case <-b.hosts.life.Done():
		return nil, backend.ErrClosed
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// relocate returns p with its master's latest known address, which a failover changes.
func (b *broker) relocate(ctx context.Context, p place) place {
	places, _ := b.placesFor(ctx, p.Topic) // the old address may still do
	if i := slices.IndexFunc(places, func(q place) bool { return q.Broker == p.Broker }); i >= 0 {
		p.master = places[i].master
	}
	return p
}

// replaceRoute has callers wait for find. It is called with the mutex of routes held.
func (b *broker) replaceRoute(topic string, find func(context.Context) ([]place, error)) *route {
	r := &route{ready: make(chan struct{}), asked: time.Now()}
	b.routes.byTopic[topic] = r
	b.hosts.background(func(ctx context.Context) {
		defer close(r.ready)
		r.places, r.err = find(ctx)
	})
	return r
}

// refreshRoute lets callers go on with the old route meanwhile.
func (b *broker) refreshRoute(ctx context.Context, topic string, old *route) {
	r := &route{ready: old.ready, asked: time.Now()}
	r.places, r.err = b.findOrKeep(ctx, topic, old.places)
	b.routes.mu.Lock()
	defer b.routes.mu.Unlock()
	if b.routes.byTopic[topic] == old {
		b.routes.byTopic[topic] = r
	}
}

// findOrKeep returns the old places if no name server knows better.
func (b *broker) findOrKeep(ctx context.Context, topic string, old []place) ([]place, error) {
	if parts, err := b.names.route(ctx, topic); err == nil && len(parts) > 0 {
		return needWritable(topic, parts)
	}
	return old, nil
}

func (b *broker) forgetRoute(topic string) {
	b.routes.mu.Lock()
	defer b.routes.mu.Unlock()
	delete(b.routes.byTopic, topic)
}

func needWritable(topic string, parts []remoting.Part) ([]place, error) {
	if places := writable(topic, parts); len(places) > 0 {
		return places, nil
	}
	return nil, fmt.Errorf("no broker takes messages for %s", topic)
}

func (b *broker) findOrCreate(ctx context.Context, topic string) ([]place, error) {
	parts, err := b.names.route(ctx, topic)
	if err == nil && len(parts) == 0 {
		return b.create(ctx, topic)
	}
	if err != nil {
		return nil, err
	}
	return needWritable(topic, parts)
}

// create has every master that is willing create a topic, by sending it a message
// that means nothing. Left to its first task, the topic would be on one alone.
func (b *broker) create(ctx context.Context, topic string) ([]place, error) {
	parts, err := b.names.route(ctx, remoting.TemplateTopic)
	if err != nil {
		return nil, err
	}
	if len(parts) == 0 {
		return nil, b.explainNoTopic(ctx, topic)
	}
	for i := range parts {
		parts[i].Writable = min(parts[i].Writable, remoting.NewQueues)
	}
	places, err := needWritable(topic, parts)
	var creating sync.WaitGroup
	for _, p := range firstOfEach(places) {
		creating.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, 2*slowAnswer)
			defer cancel()
			_ = b.probe(ctx, p) // the caller's own message meets the same fault
		})
	}
	creating.Wait()
	return places, err
}

var errNoBroker = errors.New("the name server knows no broker")

func (b *broker) explainNoTopic(ctx context.Context, topic string) error {
	known, err := b.names.topics(ctx)
	switch {
	case err != nil:
		return err
	case !lacks(known, topic): // a broker or the name server has only just started
		return errNoBroker
	}
	return fmt.Errorf("%w topic: %s does not exist, and the brokers have autoCreateTopicEnable off; run: %s",
		backend.ErrInvalid, topic, b.createTopicCommand(topic))
}

// lacks reports whether a topic is missing, and no broker will create it.
func lacks(known []string, topic string) bool {
	return len(known) > 0 && !slices.Contains(known, topic) && !slices.Contains(known, remoting.TemplateTopic)
}

// ensure sends a topic a message that means nothing, which checks the credentials,
// and returns its parts once a name server knows them.
func (b *broker) ensure(ctx context.Context, topic string) ([]remoting.Part, error) {
	if _, err := b.post(ctx, topic, 0, nothing(nil)); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, retry.CallTimeout)
	defer cancel()
	for failures := 1; ; failures++ {
		if parts, err := b.names.route(ctx, topic); err != nil || len(parts) > 0 {
			return parts, describe("find "+topic, err)
		}
		if err := retry.Outage.Wait(ctx, failures); err != nil {
			return nil, describe("wait for the name server to learn of "+topic, err)
		}
	}
}
