package kafkawheel

import (
	"cmp"
	"context"
	"errors"
	"io"
	"reflect"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/heartbeat"

	"github.com/tarry-go/tarry/internal/retry"
)

// The limits that a broker sets on a session by default.
const minSession, maxSession = 6 * time.Second, 30 * time.Minute

const protocolName = "tarry-1"

// drainingMark is the user data of a member that wants no more partitions.
const drainingMark = "draining"

// A member speaks the group protocol itself. The client's ConsumerGroup takes
// every partition away at each rebalance, and stops its heartbeats meanwhile.
type member struct {
	*consumer
	group   string
	session time.Duration

	id         string
	generation int       // of the partitions that it owns
	settledAt  time.Time // the group was not yet rebalancing then
}

// stay keeps the member in the group until ctx ends. Once taking has ended, it
// hands over the partitions that have no running task.
func (m *member) stay(ctx, taking context.Context) {
	defer m.leave()
	stopping, draining := taking.Done(), false
	beats := time.NewTicker(m.pulse())
	defer beats.Stop()
	for joined := true; ; {
		select {
		case <-beats.C:
		case <-stopping:
			stopping, draining, joined = nil, true, false
		case <-ctx.Done():
			return
		}
		var err error
		if joined {
			if err = m.heartbeat(ctx); isExpelled(err) {
				m.expire()
			}
			joined = !errors.Is(err, kafka.RebalanceInProgress) && !isExpelled(err)
		}
		if !joined {
			err = m.join(ctx, draining)
			joined = err == nil
		}
		if err != nil {
			m.report(describe("stay in the group "+m.group, err))
		}
	}
}

func isExpelled(err error) bool {
	return errors.Is(err, kafka.UnknownMemberId) || errors.Is(err, kafka.IllegalGeneration)
}

func (m *member) pulse() time.Duration { return min(m.session/10, time.Second) }

// rebalanceTimeout outlasts the session, for which a crashed member holds a rebalance up.
func (m *member) rebalanceTimeout() time.Duration { return 2 * m.session }

// heard renews the lease after an answer to a request that was sent then. The
// coordinator expels a member that is silent for a session, or misses a rebalance.
// The lease stops short of both, for a task to start within it.
func (m *member) heard(sent time.Time) {
	left := min(m.session, m.rebalanceTimeout()-sent.Sub(m.settledAt))
	m.renew(sent.Add(left - m.session/10))
}

func (m *member) heartbeat(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, m.session/3)
	defer cancel()
	sent := time.Now()
	answer, err := m.cluster.client.Heartbeat(ctx, &kafka.HeartbeatRequest{GroupID: m.group, GenerationID: int32(m.generation), MemberID: m.id})
	if err != nil {
		return err
	}
	if err = heartbeatError(answer); err == nil {
		m.settledAt = sent
	}
	if err == nil || errors.Is(err, kafka.RebalanceInProgress) {
		m.heard(sent)
	}
	return err
}

// beatMeanwhile keeps the lease during a join, which waits for the slowest member.
func (m *member) beatMeanwhile(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var beating sync.WaitGroup
	if former := *m; former.generation > 0 {
		beating.Go(func() {
			for retry.Sleep(ctx, former.pulse()) == nil {
				_ = former.heartbeat(ctx) // the join tells whether the member was expelled
			}
		})
	}
	return func() {
		cancel()
		beating.Wait()
	}
}

// heartbeatError makes up for the client reading the answer's two fields in the
// wrong order, which leaves the error in the low bits of the throttle time.
func heartbeatError(answer *kafka.HeartbeatResponse) error {
	errorField, _ := reflect.TypeFor[heartbeat.Response]().FieldByName("ErrorCode")
	throttleField, _ := reflect.TypeFor[heartbeat.Response]().FieldByName("ThrottleTimeMs")
	if errorField.Offset < throttleField.Offset {
		return codeError(int16(answer.Throttle.Milliseconds()))
	}
	return answer.Error
}

func (m *member) join(ctx context.Context, draining bool) error {
	defer m.beatMeanwhile(ctx)()
	owned, busy := m.pause(ctx)
	subscription := kafka.GroupProtocolSubscription{Topics: []string{m.topic.name}, OwnedPartitions: map[string][]int{m.topic.name: owned}}
	if draining {
		subscription.UserData, subscription.OwnedPartitions[m.topic.name] = []byte(drainingMark), busy
	}
	ctx, cancel := context.WithTimeout(ctx, m.rebalanceTimeout()+m.session+retry.CallTimeout)
	defer cancel()
	return retry.Outage.While(ctx, m.mayRejoinAfter, func() error {
		joined, err := m.cluster.client.JoinGroup(ctx, &kafka.JoinGroupRequest{
			GroupID: m.group, MemberID: m.id, SessionTimeout: m.session, RebalanceTimeout: m.rebalanceTimeout(),
			ProtocolType: "consumer", Protocols: []kafka.GroupProtocol{{Name: protocolName, Metadata: subscription}},
		})
		if err != nil {
			return err
		}
		if m.id = cmp.Or(joined.MemberID, m.id); joined.Error != nil {
			return joined.Error
		}
		return m.sync(ctx, joined.GenerationID, joined.Members)
	})
}

// mayRejoinAfter also mends what the next try can.
func (m *member) mayRejoinAfter(err error) bool {
	switch code, _ := errors.AsType[kafka.Error](err); code {
	case kafka.UnknownMemberId:
		m.id = ""
		m.expire()
		return true
	case kafka.InvalidSessionTimeout:
		refused := m.session
		m.session = min(max(refused, minSession), maxSession)
		return m.session != refused
	case kafka.MemberIDRequired, kafka.RebalanceInProgress, kafka.IllegalGeneration,
		kafka.GroupLoadInProgress, kafka.GroupCoordinatorNotAvailable, kafka.NotCoordinatorForGroup:
		return true
	}
	return false
}

// sync is given the members if this one leads the group.
func (m *member) sync(ctx context.Context, generation int, members []kafka.JoinGroupResponseMember) error {
	request := &kafka.SyncGroupRequest{GroupID: m.group, GenerationID: generation, MemberID: m.id, ProtocolType: "consumer", ProtocolName: protocolName}
	wishes := make([]wish, len(members))
	for i, other := range members {
		wishes[i] = wish{owned: other.Metadata.OwnedPartitions[m.topic.name], draining: string(other.Metadata.UserData) == drainingMark}
	}
	for i, share := range assign(m.topic.partitions, wishes) {
		request.Assignments = append(request.Assignments, kafka.SyncGroupRequestAssignment{
			MemberID: members[i].ID, Assignment: kafka.GroupProtocolAssignment{AssignedPartitions: map[string][]int{m.topic.name: share}},
		})
	}
	sent := time.Now()
	synced, err := m.cluster.client.SyncGroup(ctx, request)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF):
		return kafka.RebalanceInProgress // the client cannot decode a refusal
	case err != nil:
		return err
	case synced.Error != nil:
		return synced.Error
	}
	m.own(synced.Assignment.AssignedPartitions[m.topic.name])
	m.generation, m.settledAt = generation, sent
	m.heard(sent)
	return nil
}

func (m *member) leave() {
	if m.id == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	// If this fails, the session runs out.
	_, _ = m.cluster.client.LeaveGroup(ctx, &kafka.LeaveGroupRequest{GroupID: m.group, Members: []kafka.LeaveGroupRequestMember{{ID: m.id}}})
}
