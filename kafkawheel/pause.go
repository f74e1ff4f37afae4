package kafkawheel

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/segmentio/kafka-go"

	"github.com/tarry-go/tarry/internal/batch"
)

// A pause is stored twice. Workers find it in each partition of the queue's topic, which they
// follow anyway. Paused finds it in a small topic, and so needs no replay.

// pauseKey is the key of a pause in a queue's topic. Its first byte is not keyFormat.
const pauseKey = "\x02pause"

// pausesName is the topic that holds, under each paused queue's name, the ID of its topic.
func (c *cluster) pausesName() string { return c.prefix + "paused" }

// SetPaused implements backend.Pauser.
func (c *cluster) SetPaused(ctx context.Context, queue string, paused bool) error {
	return describe("pause or resume "+c.name(tasksTopic, queue), withRetries(ctx, func(ctx context.Context) error {
		if paused {
			return c.pause(ctx, queue)
		}
		return unlessNotFound(c.resume(ctx, queue))
	}))
}

func (c *cluster) pause(ctx context.Context, queue string) error {
	t, err := c.tasksOf(ctx, queue)
	if err != nil {
		return err
	}
	pauses, err := c.ensureTopic(ctx, c.pausesName(), 1, nil)
	if err != nil {
		return err
	}
	if err := c.append(ctx, pauses, 0, []message{{[]byte(queue), append([]byte{}, t.ID...)}}); err != nil {
		return describe("write to "+pauses.Name, err)
	}
	return c.spreadPause(ctx, queue, t, true)
}

// resume tells the workers first, so that a call which fails leaves no pause that Paused denies.
func (c *cluster) resume(ctx context.Context, queue string) error {
	t, err := c.existingTasks(ctx, queue)
	if err != nil {
		return err
	}
	if err := c.tellPartitions(ctx, t, false); err != nil {
		return err
	}
	if err := c.erase(ctx, c.pausesName(), []message{{key: []byte(queue)}}); err != nil {
		return describe("write to "+c.pausesName(), err)
	}
	return c.spreadPause(ctx, queue, t, false)
}

// spreadPause goes on until what it has told the partitions is what Paused says. So a Pause and
// a Resume that cross leave all of them alike.
func (c *cluster) spreadPause(ctx context.Context, queue string, t topic, paused bool) error {
	for {
		if err := c.tellPartitions(ctx, t, paused); err != nil {
			return err
		}
		latest, err := c.Paused(ctx, queue)
		if err != nil || latest == paused {
			return err
		}
		paused = latest
	}
}

func (c *cluster) tellPartitions(ctx context.Context, t topic, paused bool) error {
	layout, err := c.wire.Layout(ctx, t.Topic)
	if err != nil {
		return c.noteError(t, err)
	}
	m, partitions := message{key: []byte(pauseKey)}, make([]int, t.partitions)
	if paused {
		m.value = []byte("paused")
	}
	for i := range partitions {
		partitions[i] = i
	}
	return cmp.Or(batch.Split(partitions, layout.Leader, func(_ string, led []int) []error {
		batches := map[int][]message{}
		for _, partition := range led {
			batches[partition] = []message{m}
		}
		return slices.Collect(maps.Values(c.produce(ctx, t, kafka.RequireAll, batches)))
	})...)
}

// Paused implements backend.Pauser.
func (c *cluster) Paused(ctx context.Context, queue string) (bool, error) {
	pauses, err := c.readTable(ctx, c.pausesName())
	topicID, paused := pauses[queue]
	if err != nil || !paused {
		return false, describe("read "+c.pausesName(), err)
	}
	// A topic that is deleted takes its pause along.
	name := c.name(tasksTopic, queue)
	err = withRetries(ctx, func(ctx context.Context) error {
		layout, _, err := c.locate(ctx, name)
		paused = err == nil && layout.MayHaveID(string(topicID))
		return err
	})
	return paused, describe("look for the topic "+name, unlessNotFound(err))
}
