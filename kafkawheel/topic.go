package kafkawheel

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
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
	return !isMisconfigured(err) && (!fromBroker || code.Temporary() || code == kafka.BrokerNotAvailable)
}

func (c *cluster) tasksOf(ctx context.Context, queue string) (topic, error) {
	return c.prepare(ctx, c.name(tasksTopic, queue), c.config.Partitions, func(ctx context.Context, t topic) error { return c.pin(ctx, queue, t) })
}

func (c *cluster) deadOf(ctx context.Context, queue string) (topic, error) {
	return c.prepare(ctx, c.name(deadTopic, queue), 1, nil)
}

// prepare creates a topic if it must, and checks it once.
func (c *cluster) prepare(ctx context.Context, name string, partitions int, check func(context.Context, topic) error) (topic, error) {
	if known, ok := c.topics.Load(name); ok {
		t, _ := known.(topic)
		return t, nil
	}
	t := topic{name: name}
	err := persist(ctx, func(ctx context.Context) (err error) {
		if t.partitions, err = c.ensure(ctx, name, partitions); err != nil {
			return err
		}
		if t.tombstoneLife, err = c.checkSettings(ctx, name); err != nil || check == nil {
			return err
		}
		return check(ctx, t)
	})
	if err == nil {
		c.topics.Store(name, t)
	}
	return t, describe("prepare the topic "+name, err)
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

func (c *cluster) checkSettings(ctx context.Context, name string) (tombstoneLife time.Duration, err error) {
	settings, err := c.settingsOf(ctx, name)
	if err != nil {
		return 0, err
	}
	if policy := settings["cleanup.policy"]; policy != "compact" {
		return 0, fmt.Errorf("%w topic: %s has cleanup.policy=%s, which deletes tasks as they age; set it to compact", backend.ErrInvalid, name, policy)
	}
	millis, _ := strconv.ParseInt(settings["delete.retention.ms"], 10, 64)
	return time.Duration(min(millis, 1<<40)) * time.Millisecond, nil
}

// The registry is a topic that holds a registration under each queue's name.
func (c *cluster) registryName() string { return c.prefix + "queues" }

type registration struct {
	Version    int `json:"version"`
	Partitions int `json:"partitions"`
}

// pin refuses a topic whose partitions have been added to: a cancel would go to
// another partition than its task did.
func (c *cluster) pin(ctx context.Context, queue string, t topic) error {
	registry, err := c.prepare(ctx, c.registryName(), 1, nil)
	if err != nil {
		return err
	}
	registered, err := c.readTable(ctx, registry)
	if err != nil {
		return err
	}
	want := registration{Version: 1, Partitions: t.partitions}
	if value, ok := registered[queue]; ok {
		var have registration
		if err := json.Unmarshal(value, &have); err != nil || have.Version != want.Version {
			return fmt.Errorf("%w topic: %s has a format that this tarry does not know; upgrade tarry", backend.ErrInvalid, t.name)
		}
		if have == want {
			return nil
		}
		if used, err := c.isUsed(ctx, t); err != nil || used {
			return cmp.Or(err, fmt.Errorf("%w topic: %s had %d partitions and now has %d, which parts tasks from their cancels; move to a new queue",
				backend.ErrInvalid, t.name, have.Partitions, t.partitions))
		}
	}
	value, err := json.Marshal(want)
	return cmp.Or(err, c.append(ctx, registry, 0, []message{{key: []byte(queue), value: value}}))
}

func (c *cluster) isUsed(ctx context.Context, t topic) (bool, error) {
	ends := make([]int64, t.partitions)
	for i := range ends {
		var err error
		if ends[i], err = c.logEnd(ctx, t, i); err != nil {
			return false, err
		}
	}
	return slices.Max(ends) > 0, nil
}
