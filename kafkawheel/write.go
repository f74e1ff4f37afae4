package kafkawheel

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/produce"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/batch"
	"github.com/tarry-go/tarry/internal/codec"
	"github.com/tarry-go/tarry/internal/retry"
	"github.com/tarry-go/tarry/kafkawheel/internal/wire"
)

// batchBytes is where a batch is closed. With the largest task on top of that, it
// is still within the broker's default limit.
const batchBytes = 256 << 10

// A message is one Kafka record. One with a nil value is a tombstone.
type message struct{ key, value []byte }

// A key is a format byte, a version, and the task's ID. Each Schedule and Cancel has a
// random version of its own, so that compaction after the tombstone of one cannot erase
// another.
const keyFormat, keyHead = 1, 1 + 8

func keyOf(version uint64, id []byte) []byte {
	return append(binary.BigEndian.AppendUint64(append(make([]byte, 0, keyHead+len(id)), keyFormat), version), id...)
}

func parseKey(key []byte) (version uint64, id []byte, ok bool) {
	if len(key) < keyHead || key[0] != keyFormat {
		return 0, key, false
	}
	return binary.BigEndian.Uint64(key[1:]), key[keyHead:], true
}

// entryOf encodes a task. origin is the rank that a retry keeps, or -1 for a new
// version.
func entryOf(origin int64, r backend.Record) []byte {
	r.ID = "" // it is in the key
	return backend.AppendRecord(codec.AppendEntry(make([]byte, 0, 48+r.Size()+4*len(r.Headers)), codec.Entry{Origin: origin}), r)
}

// A change is one Schedule or Cancel on its way to the log, as a new version of an ID.
type change struct {
	id        string
	kind      versionKind
	value     []byte
	due       time.Time
	partition int
	batch     int // of those for its partition
	stored    bool
	fault     error // of a try that may have stored it all the same
}

func (c *cluster) Put(ctx context.Context, records []backend.Record) []error {
	return batch.Split(records, func(r backend.Record) string { return r.Queue }, func(queue string, group []backend.Record) []error {
		changes := make([]change, len(group))
		for i, r := range group {
			changes[i] = change{id: r.ID, kind: kindOf(r), value: entryOf(-1, r), due: r.At}
		}
		return c.write(ctx, queue, c.tasksOf, changes)
	})
}

// Shard goes by all the replicas of a task's partition, since a write waits for each.
func (c *cluster) Shard(_ context.Context, queue, id string) string {
	t, ok := c.cachedTopic(c.name(tasksTopic, queue))
	if !ok {
		return ""
	}
	return c.wire.InSyncReplicas(t.Topic, t.partitionOf(id))
}

func (c *cluster) Cancel(ctx context.Context, queue, id string) error {
	topicOf := c.tasksOf
	if c.config.NoCreate {
		topicOf = c.existingTasks
	}
	return c.write(ctx, queue, topicOf, []change{{id: id, value: codec.AppendEntry(nil, codec.Entry{Origin: -1})}})[0]
}

func (c *cluster) write(ctx context.Context, queue string, topicOf func(context.Context, string) (topic, error), changes []change) []error {
	left := make([]*change, len(changes))
	for i := range changes {
		left[i] = &changes[i]
	}
	err := withRetries(ctx, func(ctx context.Context) error {
		t, err := topicOf(ctx, queue)
		if err != nil {
			return err
		}
		layout, err := c.wire.Layout(ctx, t.Topic)
		if err != nil {
			return c.noteError(t, err)
		}
		assignBatches(t, left)
		type request struct {
			leader string
			batch  int
		}
		errs := batch.Split(left,
			func(next *change) request { return request{layout.Leader(next.partition), next.batch} },
			func(_ request, group []*change) []error { return c.writeToLeader(ctx, t, group) })
		left = slices.DeleteFunc(left, func(next *change) bool { return next.stored })
		return cmp.Or(errs...)
	})
	errs := make([]error, len(changes))
	for i, next := range changes {
		switch {
		case next.stored:
		case next.fault != nil && (isMisconfigured(err) || errors.Is(err, backend.ErrNotFound)): // those would say that it was not stored
			errs[i] = describe("write to "+c.name(tasksTopic, queue), next.fault)
		default:
			errs[i] = describe("write to "+c.name(tasksTopic, queue), err)
		}
	}
	return errs
}

func (c *change) size() int { return len(c.id) + len(c.value) }

// assignBatches gives each change its partition and batch. A worker that lacks one
// payload must fetch the whole batch, so tasks in no order are sorted and cut by due
// time.
func assignBatches(t topic, changes []*change) {
	const smallest, most, apart = 4 << 10, 8, time.Second
	byDue := func(a, b *change) int { return a.due.Compare(b.due) }
	shuffled := !slices.IsSortedFunc(changes, byDue)
	if shuffled {
		slices.SortStableFunc(changes, byDue)
	}
	type filling struct {
		batch, size, total int
		from               time.Time
	}
	open := make([]filling, t.partitions)
	for _, next := range changes {
		next.partition = t.partitionOf(next.id)
		open[next.partition].total += next.size()
	}
	for _, next := range changes {
		f := &open[next.partition]
		if f.size >= batchBytes || shuffled && f.size >= max(smallest, f.total/most) && next.due.Sub(f.from) > apart {
			f.batch, f.size = f.batch+1, 0
		}
		if f.size == 0 {
			f.from = next.due
		}
		next.batch, f.size = f.batch, f.size+next.size()
	}
}

// writeToLeader makes one request, with a batch for each of some partitions.
func (c *cluster) writeToLeader(ctx context.Context, t topic, changes []*change) []error {
	batches := map[int][]message{}
	for _, next := range changes {
		// Each try gets a new version. If one version were stored both before and after
		// another of the same ID, it would lose and then win, and both would be erased.
		batches[next.partition] = append(batches[next.partition], message{keyOf(next.kind.newVersion(), []byte(next.id)), next.value})
	}
	failures, errs := c.produce(ctx, t, kafka.RequireAll, batches), make([]error, len(changes))
	for i, sent := range changes {
		errs[i] = failures[sent.partition]
		sent.stored = errs[i] == nil
		if !isMisconfigured(errs[i]) {
			sent.fault = errs[i]
		}
	}
	return errs
}

// append writes messages to one partition, in order.
func (c *cluster) append(ctx context.Context, t topic, partition int, messages []message) error {
	for len(messages) > 0 {
		n := 0
		for size := 0; n < len(messages) && size < batchBytes; n++ {
			size += len(messages[n].key) + len(messages[n].value)
		}
		if err := c.produce(ctx, t, kafka.RequireAll, map[int][]message{partition: messages[:n]})[partition]; err != nil {
			return err
		}
		messages = messages[n:]
	}
	return nil
}

// erase writes tombstones to a topic of one partition, if it exists.
func (c *cluster) erase(ctx context.Context, name string, tombstones []message) error {
	return unlessNotFound(withRetries(ctx, func(ctx context.Context) error {
		t, err := c.existing(ctx, name)
		if err != nil {
			return err
		}
		return c.append(ctx, t, 0, tombstones)
	}))
}

// produce sends a batch to each of some partitions of one broker.
func (c *cluster) produce(ctx context.Context, t topic, acks kafka.RequiredAcks, batches map[int][]message) map[int]error {
	request := produce.RequestTopic{Topic: t.Name}
	for partition, messages := range batches {
		records := make([]kafka.Record, len(messages))
		for i, m := range messages {
			records[i] = kafka.Record{Key: kafka.NewBytes(m.key), Value: kafka.NewBytes(m.value)}
		}
		request.Partitions = append(request.Partitions, produce.RequestPartition{
			Partition: int32(partition), RecordSet: protocol.RecordSet{Records: kafka.NewRecordReader(records...)},
		})
	}
	produced, err := toLeader[*produce.Response](ctx, c, t, int(request.Partitions[0].Partition), &produce.Request{
		Acks: int16(acks), Timeout: int32(retry.CallTimeout.Milliseconds() / 2), Topics: []produce.RequestTopic{request},
	})
	errs := make(map[int]error, len(batches))
	for partition := range batches {
		errs[partition] = cmp.Or[error](err, protocol.ErrNoPartition)
	}
	if err == nil && len(produced.Topics) == 1 {
		for _, p := range produced.Topics[0].Partitions {
			errs[int(p.Partition)] = c.noteError(t, wire.Refusal(p.ErrorCode))
		}
	}
	return errs
}
