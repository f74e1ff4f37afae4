package rocketlevels

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	mq "github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
)

const (
	// rollCall is how often a member asks the broker who is in the group.
	rollCall = time.Second
	// handover is allowed for another member to give up a message queue, and to
	// save its offset. The broker takes no part in that.
	handover = 300 * time.Millisecond
	// addTime is allowed for the client to start on a message queue.
	addTime = 50 * time.Millisecond
)

// A member is a worker's place in a consumer group.
//
// The client does not notice a broken connection: its pulls wait half a minute,
// and it is out of the group until its next heartbeat. So a member keeps asking
// for the list of members, and joins again if it is not on it.
type member struct {
	broker *broker
	queue  string
	topic  string
	client puller

	answered atomic.Int64 // counts the broker's lists
	listed   atomic.Bool
	leads    atomic.Bool // it has the first message queue

	nextCall *time.Timer

	mu      sync.Mutex
	offered map[primitive.MessageQueue]time.Time // since when; zero once taken
	addedAt time.Time
	leaving bool
}

func join(ctx context.Context, b *broker, queue string) (*member, error) {
	m := &member{broker: b, queue: queue, topic: b.topic(tasksTopic, queue), nextCall: time.NewTimer(rollCall)}
	var err error
	if m.client, err = b.newPuller(b.topic(workersGroup, queue), rand.Text(), mq.WithStrategy(m.allocate)); err != nil {
		return nil, err
	}
	if err := m.client.Subscribe(m.topic, mq.MessageSelector{}); err != nil {
		return nil, err
	}
	started := make(chan error)
	go func() {
		err := m.client.Start() // it shuts itself down if it fails
		if err == nil {
			err = m.client.Unsubscribe(retryPrefix + b.topic(workersGroup, queue))
		}
		select {
		case started <- err:
		case <-ctx.Done():
			_ = m.leave() // nobody is left to tell
		}
	}()
	select {
	case err := <-started:
		return m, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// allocate is called by the client with each list of members.
func (m *member) allocate(group, self string, queues []*primitive.MessageQueue, members []string) []*primitive.MessageQueue {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.leaving || len(queues) == 0 || queues[0].Topic != m.topic {
		return nil // tarry does not use the group's retry topic
	}
	// The client does not lock a roll call against its own rebalance, and two
	// that added the same queue would both pull from it.
	time.Sleep(time.Until(m.addedAt.Add(addTime)))
	var share []*primitive.MessageQueue
	offered := map[primitive.MessageQueue]time.Time{}
	for _, q := range mq.AllocateByAveragely(group, self, queues, members) {
		since, known := m.offered[*q]
		if !known {
			since = time.Now()
		}
		if wait := time.Until(since.Add(handover)); wait > 0 && len(members) > 1 {
			offered[*q] = since
			m.nextCall.Reset(wait)
			continue
		}
		if !since.IsZero() {
			m.addedAt = time.Now()
		}
		share, offered[*q] = append(share, q), time.Time{}
	}
	m.offered = offered
	m.listed.Store(slices.Contains(members, self))
	m.leads.Store(slices.Contains(share, queues[0]))
	m.answered.Add(1)
	return share
}

func (m *member) stayMember(ctx context.Context, report func(error)) {
	for {
		select {
		case <-m.nextCall.C:
		case <-ctx.Done():
			return
		}
		m.nextCall.Reset(rollCall)
		before := m.answered.Load()
		m.client.Rebalance()
		switch {
		case m.answered.Load() == before:
			report(describe("consume", errors.New("the broker does not answer")))
		case !m.listed.Load():
			// On a consumer that has started, this sends a heartbeat.
			if err := m.client.Start(); err != nil {
				report(describe("join the consumer group", err))
			}
		}
	}
}

// leave gives up the message queues first, which saves their offsets, and lets
// the client fall quiet. Shutdown closes channels and sets flags with no regard
// for the client's own goroutines, which may then panic or race.
func (m *member) leave() error {
	m.mu.Lock()
	m.leaving = true
	time.Sleep(time.Until(m.addedAt.Add(addTime)))
	m.mu.Unlock()
	m.client.Rebalance()
	m.client.Rebalance() // its answer follows the offsets, which have none
	err := m.client.Unsubscribe(m.topic)
	m.client.Rebalance() // for when the broker did not answer
	time.Sleep(addTime)
	m.mu.Lock()
	defer m.mu.Unlock()
	return errors.Join(err, m.client.Shutdown())
}
