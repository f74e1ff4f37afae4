package kafkawheel

import (
	"context"
	"errors"
	"strings"

	"github.com/segmentio/kafka-go"
)

// Find implements doctor.Finder.
func (c *cluster) Find(ctx context.Context, queue string) error {
	name := c.registryName()
	if queue != "" {
		name = c.name(tasksTopic, queue)
	}
	return describe("look for the topic "+name, withRetries(ctx, func(ctx context.Context) error {
		_, _, err := c.locate(ctx, name)
		return err
	}))
}

// RemoveQueue implements doctor.QueueRemover.
func (c *cluster) RemoveQueue(ctx context.Context, queue string) error {
	doomed := []string{c.name(tasksTopic, queue), c.name(deadTopic, queue)}
	if rate := c.name(rateTopic, queue); c.canSee(ctx, rate) { // to delete even one that is not there takes a right
		doomed = append(doomed, rate)
	}
	if err := c.deleteTopics(ctx, doomed...); err != nil {
		return err
	}
	tombstone := []message{{key: []byte(queue)}}
	err := c.erase(ctx, c.registryName(), tombstone)
	if err == nil && c.canSee(ctx, c.pausesName()) {
		err = c.erase(ctx, c.pausesName(), tombstone)
	}
	return describe("unregister the queue "+queue, err)
}

func (c *cluster) canSee(ctx context.Context, topic string) bool {
	_, err := c.wire.Lookup(ctx, topic)
	return err == nil
}

// Drop implements backend.Dropper. The broker deletes empty groups by itself.
func (c *cluster) Drop(ctx context.Context) error {
	known, err := c.client.Metadata(ctx, &kafka.MetadataRequest{})
	if err != nil {
		return describe("list topics", err)
	}
	var doomed []string
	for _, t := range known.Topics {
		isOfKind := func(kind string) bool { return strings.HasPrefix(t.Name, c.prefix+kind+"-") }
		if t.Name == c.registryName() || t.Name == c.pausesName() || isOfKind(tasksTopic) || isOfKind(deadTopic) || isOfKind(rateTopic) {
			doomed = append(doomed, t.Name)
		}
	}
	if len(doomed) == 0 {
		return nil
	}
	return c.deleteTopics(ctx, doomed...)
}

func (c *cluster) deleteTopics(ctx context.Context, names ...string) error {
	for _, name := range names {
		c.topics.Delete(name)
	}
	ctx, cancel := context.WithTimeout(ctx, failoverTimeout)
	defer cancel()
	deleted, err := c.client.DeleteTopics(ctx, &kafka.DeleteTopicsRequest{Topics: names})
	for i := 0; err == nil && i < len(names); i++ {
		if err = deleted.Errors[names[i]]; errors.Is(err, kafka.UnknownTopicOrPartition) {
			err = nil
		}
	}
	return describe("delete topics", err)
}
