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
	// changeTime is allowed for the client to act on a new share.
	changeTime = 50 * time.Millisecond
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

	leads    atomic.Bool // it has the first message queue
	nextCall *time.Timer

	mu        sync.Mutex
	share     []*primitive.MessageQueue
	changedAt time.Time
	offered   map[primitive.MessageQueue]time.Time // since when
	asking    bool                                 // a roll call is under way
	answered  bool
	outdated  bool // the share should change
	unlisted  bool // the connection broke, so the share's pulls are dead
	leaving   bool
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
	if len(queues) == 0 || queues[0].Topic != m.topic {
		return nil // tarry does not use the group's retry topic
	}
	time.Sleep(time.Until(m.changedAt.Add(changeTime)))
	m.answered, m.unlisted = true, m.unlisted || !slices.Contains(members, self)
	if m.leaving {
		return nil
	}
	var share []*primitive.MessageQueue
	if !m.unlisted {
		share = m.accept(mq.AllocateByAveragely(group, self, queues, members), len(members) == 1)
	}
	m.outdated = !slices.EqualFunc(share, m.share, func(a, b *primitive.MessageQueue) bool { return *a == *b })
	// The client locks its own rebalances against each other, but not against a
	// roll call. So a roll call changes nothing.
	if m.asking {
		return m.share
	}
	if m.outdated {
		// Giving up one message queue makes the client forget the others' offsets.
		_ = m.client.PersistOffset(context.Background(), m.topic) // the broker does not answer it
		m.share, m.changedAt, m.outdated = share, time.Now(), false
		m.leads.Store(slices.Contains(share, queues[0]))
	}
	if m.unlisted {
		m.unlisted = false
		m.nextCall.Reset(changeTime)
	}
	return share
}

// accept leaves out the message queues that another member may still have.
func (m *member) accept(allotted []*primitive.MessageQueue, alone bool) (share []*primitive.MessageQueue) {
	offered := map[primitive.MessageQueue]time.Time{}
	for _, q := range allotted {
		since, known := m.offered[*q]
		if !known && !alone {
			since = time.Now()
		}
		offered[*q] = since
		if wait := time.Until(since.Add(handover)); wait > 0 {
			m.nextCall.Reset(wait)
		} else {
			share = append(share, q)
		}
	}
	m.offered = offered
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
		m.beginAsking()
		m.client.Rebalance()
		m.mu.Lock()
		answered, unsettled := m.answered, m.outdated || m.unlisted
		m.asking = false
		m.mu.Unlock()
		if !answered {
			report(describe("consume", errors.New("the broker does not answer")))
		} else if unsettled {
			// On a consumer that has started, this sends a heartbeat and rebalances.
			if err := m.client.Start(); err != nil {
				report(describe("join the consumer group", err))
			}
		}
	}
}

func (m *member) beginAsking() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.asking, m.answered = true, false
}

func (m *member) wasAnswered() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.answered
}

// leave gives up the message queues first, and lets the client fall quiet.
// Shutdown closes channels and sets flags with no regard for the client's own
// goroutines, which may then panic or race.
func (m *member) leave() error {
	err := m.client.PersistOffset(context.Background(), m.topic)
	m.mu.Lock()
	m.leaving = true
	m.mu.Unlock()
	// One rebalance gives up the share, and ends with a heartbeat. A broker that
	// handled it after the connection's end would list the member for two minutes.
	// So a second follows it, and also the offsets, which have no answer.
	giveUp := time.Now().Add(closeWait / 2)
	for range 2 {
		m.beginAsking()
		err = errors.Join(err, m.client.Start())
		for !m.wasAnswered() && time.Now().Before(giveUp) {
			time.Sleep(time.Millisecond)
		}
	}
	err = errors.Join(err, m.client.Unsubscribe(m.topic))
	m.client.Rebalance() // for when the broker did not answer
	time.Sleep(changeTime)
	m.mu.Lock()
	defer m.mu.Unlock()
	return errors.Join(err, m.client.Shutdown())
}
