package kafkawheel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/retry"
)

// A topic is one that exists, and has been found safe.
type topic struct {
	name       string
	partitions int
	// tombstoneLife is how long a reader has to get from a task to its tombstone.
	tombstoneLife time.Duration
}

// partitionOf is part of the stored format.
func (t topic) partitionOf(id string) int {
	return int(crc32.ChecksumIEEE([]byte(id)) % uint32(t.partitions))
}

// The active segment is never compacted, so small segments keep replays short.
var topicSettings = []kafka.ConfigEntry{
	{ConfigName: "cleanup.policy", ConfigValue: "compact"},
	{ConfigName: "segment.bytes", ConfigValue: "67108864"},
	{ConfigName: "segment.ms", ConfigValue: "600000"},
	{ConfigName: "min.cleanable.dirty.ratio", ConfigValue: "0.2"},
	{ConfigName: "delete.retention.ms", ConfigValue: "3600000"},
}

// persist repeats a call for a while, through new leaders and stale connections.
func persist(ctx context.Context, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, retry.CallTimeout)
	defer cancel()
	var last error
	err := retry.Outage.While(ctx, isTransient, func() error {
		last = call(ctx)
		return last
	})
	if err != nil && !errors.Is(last, err) {
		return fmt.Errorf("%w, after: %w", err, last)
	}
	return err
}

func isTransient(err error) bool {
	code, fromBroker := errors.AsType[kafka.Error](err)
	return !isMisconfigured(err) && !errors.Is(err, backend.ErrNotFound) &&
		(!fromBroker || code.Temporary() || code == kafka.BrokerNotAvailable)
}

func (c *cluster) tasksOf(ctx context.Context, queue string) (topic, error) {
	return c.prepare(ctx, c.name(tasksTopic, queue), c.config.Partitions, func(ctx context.Context, t topic) error { return c.pin(ctx, queue, t) })
}

func (c *cluster) deadOf(ctx context.Context, queue string) (topic, error) {
	return c.prepare(ctx, c.name(deadTopic, queue), 1, nil)
}

func (c *cluster) checked(name string) (topic, bool) {
	known, _ := c.topics.Load(name)
	t, ok := known.(topic)
	return t, ok
}

// prepare creates a topic if it must, and checks it once.
func (c *cluster) prepare(ctx context.Context, name string, partitions int, check func(context.Context, topic) error) (topic, error) {
	t, ok := c.checked(name)
	if ok {
		return t, nil
	}
	err := persist(ctx, func(ctx context.Context) error {
		found, err := c.ensure(ctx, name, partitions)
		if err != nil {
			return err
		}
		settings, err := c.settingsOf(ctx, name)
		if err != nil {
			return err
		}
		if t, err = safeTopic(name, found, settings); err != nil || check == nil {
			return err
		}
		return check(ctx, t)
	})
	if err == nil {
		c.topics.Store(name, t)
	}
	return t, describe("prepare the topic "+name, err)
}

// existing checks a topic as prepare does, but answers ErrNotFound where that
// would create it.
func (c *cluster) existing(ctx context.Context, name string) (topic, error) {
	t, ok := c.checked(name)
	if ok {
		return t, nil
	}
	err := persist(ctx, func(ctx context.Context) error {
		partitions, settings, err := c.locate(ctx, name)
		if err == nil {
			t, err = safeTopic(name, len(partitions), settings)
		}
		return err
	})
	return t, describe("look for the topic "+name, err)
}

// existingTasks is to tasksOf as existing is to prepare.
func (c *cluster) existingTasks(ctx context.Context, queue string) (topic, error) {
	name := c.name(tasksTopic, queue)
	if t, ok := c.checked(name); ok {
		return t, nil
	}
	t, err := c.existing(ctx, name)
	if err != nil {
		return t, err
	}
	err = persist(ctx, func(ctx context.Context) error {
		pinned, err := c.checkPin(ctx, queue, t)
		if pinned {
			c.topics.Store(name, t)
		}
		return err
	})
	return t, describe("check the topic "+name, err)
}

// lookUp reads the client's cache. It returns no partitions for an unknown topic.
func (c *cluster) lookUp(ctx context.Context, name string) ([]kafka.Partition, error) {
	known, err := c.client.Metadata(ctx, &kafka.MetadataRequest{Topics: []string{name}})
	if err != nil || len(known.Topics) == 0 {
		return nil, err
	}
	return known.Topics[0].Partitions, nil
}

// refresh renews the client's cache, which only an answer to CreateTopics does.
func (c *cluster) refresh(ctx context.Context) {
	_, _ = c.client.CreateTopics(ctx, &kafka.CreateTopicsRequest{}) // otherwise it is renewed within seconds
}

func (c *cluster) ensure(ctx context.Context, name string, partitions int) (int, error) {
	if found, err := c.lookUp(ctx, name); err != nil || len(found) > 0 {
		return len(found), err
	}
	created, err := c.client.CreateTopics(ctx, &kafka.CreateTopicsRequest{Topics: []kafka.TopicConfig{{
		Topic: name, NumPartitions: partitions, ReplicationFactor: cmp.Or(c.config.Replication, -1), ConfigEntries: topicSettings,
	}}})
	if err != nil {
		return 0, err
	}
	if found, err := c.lookUp(ctx, name); err != nil || len(found) > 0 {
		return len(found), err
	}
	if err := created.Errors[name]; err != nil && !errors.Is(err, kafka.TopicAlreadyExists) {
		return 0, fmt.Errorf("create it with cleanup.policy=compact: %w", err)
	}
	return 0, kafka.LeaderNotAvailable
}

func (c *cluster) settingsOf(ctx context.Context, name string) (map[string]string, error) {
	described, err := c.client.DescribeConfigs(ctx, &kafka.DescribeConfigsRequest{
		Resources: []kafka.DescribeConfigRequestResource{{ResourceType: kafka.ResourceTypeTopic, ResourceName: name}},
	})
	if err != nil {
		return nil, err
	}
	settings := map[string]string{}
	for _, resource := range described.Resources {
		for _, entry := range resource.ConfigEntries {
			settings[entry.ConfigName] = entry.ConfigValue
		}
		err = cmp.Or(err, resource.Error)
	}
	return settings, err
}

// locate answers ErrNotFound for a topic that does not exist. It asks for the
// settings first, as the cache may be old and omits what the user may not see.
func (c *cluster) locate(ctx context.Context, name string) ([]kafka.Partition, map[string]string, error) {
	settings, err := c.settingsOf(ctx, name)
	if errors.Is(err, kafka.UnknownTopicOrPartition) {
		return nil, nil, fmt.Errorf("%w: the broker has no topic %s", backend.ErrNotFound, name)
	} else if err != nil {
		return nil, nil, err
	}
	c.refresh(ctx)
	partitions, err := c.lookUp(ctx, name)
	if err == nil && len(partitions) == 0 {
		err = kafka.LeaderNotAvailable
	}
	return partitions, settings, err
}

// safeTopic refuses a topic whose settings would lose tasks.
func safeTopic(name string, partitions int, settings map[string]string) (topic, error) {
	if policy := settings["cleanup.policy"]; policy != "compact" {
		return topic{}, fmt.Errorf("%w topic: %s has cleanup.policy=%s, which deletes tasks as they age; set it to compact", backend.ErrInvalid, name, policy)
	}
	millis, _ := strconv.ParseInt(settings["delete.retention.ms"], 10, 64)
	return topic{name: name, partitions: partitions, tombstoneLife: time.Duration(min(millis, 1<<40)) * time.Millisecond}, nil
}
