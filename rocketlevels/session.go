package rocketlevels

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tarry-go/tarry/internal/retry"
	"github.com/tarry-go/tarry/rocketlevels/internal/remoting"
)

const (
	// rollCall is how often a member looks at the route and at the group, besides when
	// a broker says that the group has changed. It also shows up a dead connection.
	rollCall = time.Second
	// heartbeatPace is well within the two minutes after which a broker drops a member.
	heartbeatPace = 30 * time.Second
)

// followRoute keeps a session with each of the topic's masters until ctx ends.
func (c *consumer) followRoute(ctx context.Context, parts []remoting.Part) {
	var running sync.WaitGroup
	defer running.Wait()
	sessions := map[string]*session{}
	for ctx.Err() == nil {
		// A name server that has just started learns of brokers one by one.
		for name, s := range sessions {
			if s.connected.Load() && !slices.ContainsFunc(parts, func(p remoting.Part) bool { return p.Name == name }) {
				parts = append(parts, s.part)
			}
		}
		slices.SortFunc(parts, func(a, b remoting.Part) int { return cmp.Compare(a.Name, b.Name) })
		for name, s := range sessions {
			i := slices.IndexFunc(parts, func(p remoting.Part) bool { return p.Name == name })
			if i < 0 || cmp.Or(parts[i].Master(), s.address) != s.address {
				s.stop()
				delete(sessions, name)
			}
		}
		places := readable(c.topic, parts)
		for _, part := range parts {
			s := sessions[part.Name]
			if s == nil && part.Master() != "" {
				s = &session{consumer: c, name: part.Name, address: part.Master(), rerouted: make(chan struct{}, 1)}
				s.places.Store(&places)
				var serving context.Context
				serving, s.stop = context.WithCancel(ctx)
				sessions[part.Name] = s
				running.Go(func() { s.serve(serving) })
			}
			if s != nil {
				s.reroute(part, places)
			}
		}
		if retry.Sleep(ctx, rollCall) != nil {
			return
		}
		switch fresh, err := c.broker.names.route(ctx, c.topic); {
		case err != nil && ctx.Err() == nil:
			c.report("find "+c.topic, err)
		case len(fresh) > 0:
			parts = fresh
		}
	}
}

// A session is a consumer's membership on one master. Each master has its own list of
// members, and that decides about its message queues alone, so its faults touch no other.
type session struct {
	*consumer
	name, address string
	stop          context.CancelFunc
	part          remoting.Part // belongs to followRoute

	places    atomic.Pointer[[]place] // on every broker
	rerouted  chan struct{}
	connected atomic.Bool
	members   atomic.Int64
}

func (s *session) reroute(part remoting.Part, places []place) {
	s.part = part
	if !slices.Equal(*s.places.Swap(&places), places) {
		signal(s.rerouted)
	}
}

// serve connects again after every fault, until ctx ends.
func (s *session) serve(ctx context.Context) {
	for failures := 1; ; failures++ {
		began := time.Now()
		err := s.attend(ctx)
		if ctx.Err() != nil {
			return
		}
		if time.Since(began) > 2*retry.CallTimeout {
			failures = 1
		}
		s.report("consume from "+s.name, err)
		if retry.Outage.Wait(ctx, failures) != nil {
			return
		}
	}
}

// attend is a member for the life of one connection. When ctx ends, it hands its
// message queues over before it leaves.
func (s *session) attend(ctx context.Context) error {
	conn, err := s.broker.hosts.dialer.Dial(ctx, s.address)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer s.connected.Store(false)
	defer context.AfterFunc(s.life, conn.Close)()
	ctx, fail := context.WithCancelCause(ctx)
	assignments := map[int]*assignment{}
	defer func() {
		fail(nil)
		for _, a := range assignments {
			<-a.done
		}
	}()

	ticker := time.NewTicker(rollCall)
	defer ticker.Stop()
	for joined := (time.Time{}); ; {
		members, err := s.callRoll(ctx, conn, &joined)
		if err == nil && !s.connected.Swap(true) {
			err = s.clearMarks(ctx, conn)
		}
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		s.members.Store(int64(len(members)))
		share := s.shareAmong(members)
		for id, a := range assignments {
			if !slices.Contains(share, id) {
				a.stop()
			}
		}
		for _, id := range share {
			if last := assignments[id]; last == nil || last.stopped() {
				assignments[id] = s.assign(ctx, conn, id, last, fail)
			}
		}
		select {
		case <-ticker.C:
		case <-conn.Changes():
		case <-s.rerouted:
		case <-conn.Done():
			return conn.Err()
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// callRoll returns the group's members, and joins them if need be.
//
// A broker that handles a heartbeat after its connection has ended lists the member
// for two more minutes. So one is sent only just after an answer, and is always awaited.
func (s *session) callRoll(ctx context.Context, conn *remoting.Conn, joined *time.Time) ([]string, error) {
	members, err := conn.Members(ctx, s.group)
	if err != nil || slices.Contains(members, s.member) && time.Since(*joined) < heartbeatPace {
		return members, err
	}
	if err := conn.Join(s.life, s.group, s.member, s.topic); err != nil {
		return nil, err
	}
	*joined = time.Now()
	if members, err = conn.Members(ctx, s.group); err != nil || slices.Contains(members, s.member) {
		return members, err
	}
	// A pull says why.
	_, err = s.broker.peek(ctx, s.group, s.place(0), 0)
	return nil, cmp.Or(err, errors.New("the broker does not list the worker"))
}

func (s *session) place(id int) place {
	return place{remoting.Queue{Topic: s.topic, Broker: s.name, ID: id}, s.address}
}

// shareAmong returns the message queues of this broker that are this member's.
func (s *session) shareAmong(members []string) (ids []int) {
	for _, p := range shareOf(*s.places.Load(), slices.Index(members, s.member), len(members)) {
		if p.Broker == s.name {
			ids = append(ids, p.ID)
		}
	}
	return ids
}

// shareOf cuts all into runs, the longer ones first. RocketMQ's own clients do the
// same, and so do the workers of earlier versions.
func shareOf[T any](all []T, index, members int) []T {
	if index < 0 {
		return nil
	}
	start := func(i int) int { return i*(len(all)/members) + min(i, len(all)%members) }
	return all[start(index):start(index+1)]
}
