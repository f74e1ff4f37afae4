package rocketlevels

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/rocketmq-client-go/v2/admin"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/retry"
)

// Find implements doctor.Finder.
func (b *broker) Find(ctx context.Context, queue string) error {
	if queue == "" {
		return b.findTopic(ctx, b.prefix+tasksTopic+"-*", b.inNamespace)
	}
	return b.findTopic(ctx, b.topic(tasksTopic, queue), b.inQueue(queue))
}

// findTopic answers ErrNotFound, with name, only if the name server knows of other
// topics and none that matches. A topic's route is also empty while it is read-only.
func (b *broker) findTopic(ctx context.Context, name string, matches func(topic string) bool) error {
	all, err := b.admin.FetchAllTopicList(ctx)
	switch {
	case err != nil:
		return describe("list topics", err)
	case len(all.TopicList) == 0:
		return describe("list topics", errors.New("the name server knows no broker"))
	case !slices.ContainsFunc(all.TopicList, matches):
		return fmt.Errorf("%w: the name server has no topic %s", backend.ErrNotFound, name)
	}
	return nil
}

// RemoveQueue implements doctor.QueueRemover. The client cannot delete the
// queue's consumer group.
func (b *broker) RemoveQueue(ctx context.Context, queue string) error {
	return b.deleteTopics(ctx, b.inQueue(queue))
}

// Drop implements backend.Dropper. The client cannot delete consumer groups.
func (b *broker) Drop(ctx context.Context) error { return b.deleteTopics(ctx, b.inNamespace) }

// deleteTopics cannot tell if the broker refuses, as the client ignores its answer.
func (b *broker) deleteTopics(ctx context.Context, matches func(topic string) bool) error {
	all, err := b.admin.FetchAllTopicList(ctx)
	if err != nil {
		return describe("list topics", err)
	}
	for _, topic := range all.TopicList {
		if !matches(topic) {
			continue
		}
		if err := retry.Abandon(ctx, func() error { return b.admin.DeleteTopic(ctx, admin.WithTopicDelete(topic)) }); err != nil {
			return describe("delete "+topic, err)
		}
	}
	return nil
}

func (b *broker) inNamespace(topic string) bool {
	topic = strings.TrimPrefix(topic, retryPrefix)
	return topic == b.readersGroup() || slices.ContainsFunc([]string{tasksTopic, deadTopic, workersGroup}, func(kind string) bool {
		return strings.HasPrefix(topic, b.prefix+kind+"-")
	})
}

func (b *broker) inQueue(queue string) func(topic string) bool {
	topics := []string{b.topic(tasksTopic, queue), b.topic(deadTopic, queue), retryPrefix + b.topic(workersGroup, queue)}
	return func(topic string) bool { return slices.Contains(topics, topic) }
}
