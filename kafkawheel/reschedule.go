package kafkawheel

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/retry"
)

// Reschedule implements backend.Rescheduler. It writes the task's version again, as a retry
// does, and so loses to any later Schedule or Cancel.
func (c *cluster) Reschedule(ctx context.Context, queue, id string, at time.Time) error {
	err := withRetries(ctx, func(ctx context.Context) error {
		t, err := c.existingTasks(ctx, queue)
		if err != nil {
			return err
		}
		task := c.newTracker(t, queue, id)
		for range 2 { // the replay may take long, and then what came meanwhile is read
			if err := task.readOn(ctx, func(message) {}); err != nil {
				return err
			}
		}
		m, err := task.rescheduled(at)
		if err != nil {
			return err
		}
		return task.write(ctx, m)
	})
	return describe("reschedule a task", err)
}

// A tracker follows one ID through its partition's log.
type tracker struct {
	cluster   *cluster
	topic     topic
	queue, id string
	partition int

	position int64
	index    *index
	messages map[int64]message // the task's and its amendment's, by offset
}

func (c *cluster) newTracker(t topic, queue, id string) *tracker {
	return &tracker{cluster: c, topic: t, queue: queue, id: id, partition: t.partitionOf(id), index: newIndex(0), messages: map[int64]message{}}
}

// entries are zero where there is none.
func (t *tracker) entries() (task, amendment entry) {
	timer := t.index.byID[t.index.digestOf([]byte(t.id), true)]
	if timer == 0 {
		return task, amendment
	}
	return *t.index.timers.Value(timer), t.index.amendments[timer]
}

// readOn reads to the log's end, and shows visit the ID's messages.
func (t *tracker) readOn(ctx context.Context, visit func(message)) error {
	end, err := t.cluster.logEnd(ctx, t.topic, t.partition)
	if err != nil {
		return err
	}
	err = t.cluster.scanPartition(ctx, t.topic, t.partition, t.position, end, func(offset int64, m message) {
		if _, id, known := parseKey(m.key); !known || string(id) != t.id {
			return
		}
		visit(m)
		t.index.apply(offset, m, time.Now())
		t.position, t.messages[offset] = offset+1, m.clone()
		task, amendment := t.entries()
		maps.DeleteFunc(t.messages, func(offset int64, _ message) bool { return offset != task.offset-1 && offset != amendment.offset-1 })
	})
	if err == nil {
		t.position = end
	}
	return err
}

// rescheduled returns the task's message with another due time. A series gets its amendment's
// payload but not its rank, so that the payload stays whichever side of a retry this lands on.
func (t *tracker) rescheduled(at time.Time) (message, error) {
	task, amendment := t.entries()
	m, found := t.messages[task.offset-1]
	if _, isCancel := t.index.cancels[string(m.key)]; !found || isCancel {
		return message{}, backend.ErrNotFound
	}
	record, err := decode(t.queue, m)
	if declared, ok := t.messages[amendment.offset-1]; ok && err == nil {
		record, err = amended(record, declared)
	}
	if err != nil {
		return message{}, fmt.Errorf("%w task: %w", backend.ErrInvalid, err)
	}
	record.At = at
	if record.Attempt == 1 {
		record.FirstAt = at
	}
	return message{m.key, entryOf(task.rank, record)}, nil
}

// write checks even after an error, since the message may have been stored, and another try
// would take the task that it has brought back for a live one.
func (t *tracker) write(ctx context.Context, m message) error {
	err := t.cluster.append(ctx, t.topic, t.partition, []message{m})
	return cmp.Or(t.undoIfEnded(ctx, m), err)
}

// undoIfEnded erases a message that has reached the log just after its task's tombstone, and
// then answers ErrNotFound.
func (t *tracker) undoIfEnded(ctx context.Context, written message) error {
	var ended, landed bool
	return withRetries(ctx, func(ctx context.Context) error {
		ctx, cancel := retry.Linger(ctx) // a caller that gives up must not leave a cancelled task alive
		defer cancel()
		err := t.readOn(ctx, func(m message) {
			if !landed && bytes.Equal(m.key, written.key) {
				ended, landed = ended || m.value == nil, bytes.Equal(m.value, written.value)
			}
		})
		if err != nil || !ended {
			return err
		}
		return cmp.Or(t.cluster.append(ctx, t.topic, t.partition, []message{{key: written.key}}), backend.ErrNotFound)
	})
}
