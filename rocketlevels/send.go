package rocketlevels

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/rocketmq-client-go/v2/primitive"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/batch"
	"github.com/tarry-go/tarry/internal/codec"
	"github.com/tarry-go/tarry/internal/retry"
)

const (
	// Tasks that are scheduled together get neighbouring identities, a family,
	// and so go to one message queue and can share messages.
	familySize = 32
	// lanes is how many of a topic's message queues can be used. A topic that
	// the broker creates for this client has four.
	lanes = 16
	// maxSending bounds the sends inside the client, which cannot be given up. In an
	// outage they would pile up, and all arrive after their callers had repeated them.
	maxSending = 64
	// parcelBytes is where a message is closed, though one task may be larger.
	parcelBytes = 64 << 10
)

// A letter is a task to be sent on its next hop.
type letter struct {
	codec.Leg
	queue string
	due   time.Time
	fresh bool
}

// lane is a number from which the task's message queue follows. Every copy of a
// task has the same, so one worker sees them all and can drop the repeats.
func (l letter) lane() int { return int(l.Identity / familySize % lanes) }

type byFamily struct{}

// Select spreads the lanes over a topic of any size. It notes its choice in the
// message, so that a second try avoids the broker that failed.
func (byFamily) Select(m *primitive.Message, queues []*primitive.MessageQueue, _ string) *primitive.MessageQueue {
	failed, first := m.Queue, int(m.Flag)*len(queues)/lanes
	m.Queue = queues[first]
	for i := 1; failed != nil && m.Queue.BrokerName == failed.BrokerName && i <= len(queues); i++ {
		m.Queue = queues[(first+i)%len(queues)]
	}
	return m.Queue
}

// send packs letters that take the same hop into one message. The client's own
// batches would lose their delay.
func (b *broker) send(ctx context.Context, letters []letter) []error {
	type course struct {
		queue string
		lane  int
		hop   hop
	}
	now := time.Now()
	return batch.Split(letters,
		func(l letter) course { return course{l.queue, l.lane(), b.planner.next(l.due.Sub(now), l.fresh)} },
		func(c course, group []letter) (errs []error) {
			for len(group) > 0 {
				var legs []codec.Leg
				for size := 0; len(group) > 0 && size < parcelBytes; group = group[1:] {
					legs, size = append(legs, group[0].Leg), size+len(group[0].Record)
				}
				err := b.sendMessage(ctx, message(b.topic(tasksTopic, c.queue), c.lane, c.hop, codec.EncodeParcel(legs)))
				for range legs {
					errs = append(errs, err)
				}
			}
			return errs
		})
}

func message(topic string, lane int, h hop, body []byte) *primitive.Message {
	m := primitive.NewMessage(topic, body)
	m.Flag = int32(lane)
	if h.level > 0 {
		m.WithDelayTimeLevel(h.level)
	} else if h.timer > 0 {
		m.WithProperty("TIMER_DELAY_MS", strconv.FormatInt(h.timer.Milliseconds(), 10))
	}
	return m
}

var sendStatuses = map[primitive.SendStatus]string{
	primitive.SendFlushDiskTimeout:  "it could not flush the task to disk in time",
	primitive.SendFlushSlaveTimeout: "no replica took the task in time",
	primitive.SendSlaveNotAvailable: "it has no replica",
}

// sendMessage keeps ctx from the client, which ignores it while it finds a route,
// and closes the shared connection if it ends during a write.
func (b *broker) sendMessage(ctx context.Context, m *primitive.Message) error {
	select {
	case b.sending <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	outcome := make(chan error, 1)
	go func() {
		defer func() { <-b.sending }()
		outcome <- b.sendSync(context.WithoutCancel(ctx), m)
	}()
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// sendSync tries twice. The client could, but would hide that a first try may have
// stored a message which the second was refused.
func (b *broker) sendSync(ctx context.Context, m *primitive.Message) error {
	result, err := b.producer.SendSync(ctx, m)
	if fault := err; fault != nil {
		if result, err = b.producer.SendSync(ctx, m); err != nil && !isRefusal(fault) {
			return describe("send", fault)
		}
	}
	switch {
	case err != nil:
		return b.explain(ctx, m.Topic, err)
	case result.Status != primitive.SendOK:
		return describe("send", fmt.Errorf("the broker answered with status %d: %s", result.Status, sendStatuses[result.Status]))
	}
	return nil
}

// The client's errors have only their text to go by.

func isForbidden(err error) bool {
	return strings.HasPrefix(err.Error(), "CODE: 16,") || strings.Contains(err.Error(), "Response Code: 16,")
}

func isTopicMissing(err error) bool {
	return strings.HasPrefix(err.Error(), "CODE: 17,") || strings.Contains(err.Error(), "route info not found")
}

func isRefusal(err error) bool { return isForbidden(err) || isTopicMissing(err) }

func (b *broker) explain(ctx context.Context, topic string, err error) error {
	if isForbidden(err) {
		return fmt.Errorf("%w credentials: the broker refused a message for %s: %w", backend.ErrInvalid, topic, err)
	}
	if isTopicMissing(err) {
		// A name server that knows no broker at all has merely just started.
		if all, listErr := b.admin.FetchAllTopicList(ctx); listErr == nil && lacks(all.TopicList, topic) {
			return fmt.Errorf("%w topic: %s does not exist, and the brokers have autoCreateTopicEnable off; run: %s",
				backend.ErrInvalid, topic, b.createCommand(topic))
		}
	}
	return describe("send", err)
}

func lacks(topics []string, topic string) bool {
	const autoCreateTemplate = "TBW102"
	return len(topics) > 0 && !slices.Contains(topics, topic) && !slices.Contains(topics, autoCreateTemplate)
}

// ensure has the broker create a topic, by sending it a message that means
// nothing. That also checks the credentials.
func (b *broker) ensure(ctx context.Context, topic string) error {
	if err := b.sendMessage(ctx, message(topic, 0, hop{}, codec.EncodeParcel(nil))); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, retry.CallTimeout)
	defer cancel()
	for failures := 1; ; failures++ {
		if queues, err := b.queuesOf(ctx, topic); err != nil || len(queues) > 0 {
			return describe("find "+topic, err)
		}
		if err := retry.Outage.Wait(ctx, failures); err != nil {
			return describe("wait for the name server to learn of "+topic, err)
		}
	}
}
