package kafkawheel

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	fetchapi "github.com/segmentio/kafka-go/protocol/fetch"
	"github.com/segmentio/kafka-go/protocol/listoffsets"

	"github.com/tarry-go/tarry/internal/retry"
	"github.com/tarry-go/tarry/kafkawheel/internal/wire"
)

// The client's Reader rewinds, spins or panics on the empty batches that
// compaction leaves, so a partition is read with bare fetches.

// A page is the answer to one fetch.
type page struct {
	records kafka.RecordReader
	from    int64
	end     int64 // of the log
}

// fetch waits up to wait for something at or after offset, which may be
// kafka.FirstOffset.
func (c *cluster) fetch(ctx context.Context, t topic, partition int, offset int64, maxBytes int64, wait time.Duration) (_ page, err error) {
	if offset == kafka.FirstOffset {
		if offset, err = c.offsetAt(ctx, t, partition, kafka.FirstOffset); err != nil {
			return page{}, err
		}
	}
	request := &fetchapi.Request{
		ReplicaID: -1, MaxWaitTime: int32(wait.Milliseconds()), MinBytes: 1, MaxBytes: int32(maxBytes), SessionEpoch: -1,
		Topics: []fetchapi.RequestTopic{{Topic: t.Name, Partitions: []fetchapi.RequestPartition{{
			Partition: int32(partition), CurrentLeaderEpoch: -1, FetchOffset: offset, LogStartOffset: -1, PartitionMaxBytes: int32(maxBytes),
		}}}},
	}
	for {
		answer, err := toLeader[*fetchapi.Response](ctx, c, t, partition, request, wait)
		switch {
		case err != nil:
			return page{}, err
		case answer.ErrorCode != 0:
			return page{}, c.heed(t, wire.Refusal(answer.ErrorCode))
		case len(answer.Topics) > 0 && len(answer.Topics[0].Partitions) > 0:
			p := answer.Topics[0].Partitions[0]
			fetched := page{records: cmp.Or(p.RecordSet.Records, kafka.NewRecordReader()), from: max(offset, p.LogStartOffset), end: p.HighWatermark}
			return fetched, c.heed(t, wire.Refusal(p.ErrorCode))
		case answer.ThrottleTimeMs == 0:
			return page{}, protocol.ErrNoPartition
		}
		// A client that is over its quota gets an empty answer.
		if err := retry.Sleep(ctx, time.Duration(answer.ThrottleTimeMs)*time.Millisecond); err != nil {
			return page{}, err
		}
	}
}

// toLeader makes a request that a partition's leader should answer within wait.
func toLeader[Answer protocol.Message](ctx context.Context, c *cluster, t topic, partition int, request protocol.Message, wait time.Duration) (Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, wait+retry.CallTimeout)
	defer cancel()
	answer, err := wire.ToLeader[Answer](ctx, c.wire, t.Topic, partition, request, wait)
	return answer, c.heed(t, err)
}

// each shows visit the page's messages, whose bytes last until it returns. It
// returns the offset to fetch next.
func (p page) each(visit func(offset int64, m message)) (next int64, err error) {
	next = p.from
	lastBatch := p.lastBatch()
	var key, value []byte
	for {
		record, err := p.records.ReadRecord()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return next, err
		}
		if record.Offset < p.from {
			continue
		}
		var keyErr, valueErr error
		key, keyErr = readInto(key, record.Key)
		value, valueErr = readInto(value, record.Value)
		if err := cmp.Or(keyErr, valueErr); err != nil {
			return next, err
		}
		m := message{key: key}
		if record.Value != nil {
			m.value = value
		}
		visit(record.Offset, m)
		next = record.Offset + 1
	}
	// A batch that compaction has emptied, or robbed of its last messages, has
	// nothing to step over.
	if next == p.from && lastBatch >= 0 {
		next = max(next, lastBatch) + 1
	}
	return next, nil
}

// lastBatch returns the offset at which the page's last batch starts, or -1.
func (p page) lastBatch() int64 {
	if stream, ok := p.records.(*protocol.RecordStream); ok && len(stream.Records) > 0 {
		if batch, ok := stream.Records[len(stream.Records)-1].(interface{ Offset() int64 }); ok {
			return batch.Offset()
		}
	}
	return -1
}

func readInto(buffer []byte, source kafka.Bytes) ([]byte, error) {
	if source == nil {
		return buffer[:0], nil
	}
	defer source.Close()
	buffer = slices.Grow(buffer[:0], source.Len()+1)[:source.Len()]
	_, err := io.ReadFull(source, buffer)
	return buffer, err
}

// logEnd returns an offset above every message that has been acknowledged.
func (c *cluster) logEnd(ctx context.Context, t topic, partition int) (int64, error) {
	return c.offsetAt(ctx, t, partition, kafka.LastOffset)
}

func (c *cluster) offsetAt(ctx context.Context, t topic, partition int, place int64) (int64, error) {
	listed, err := toLeader[*listoffsets.Response](ctx, c, t, partition, &listoffsets.Request{ReplicaID: -1, Topics: []listoffsets.RequestTopic{{
		Topic:      t.Name,
		Partitions: []listoffsets.RequestPartition{{Partition: int32(partition), CurrentLeaderEpoch: -1, Timestamp: place}},
	}}}, 0)
	if err != nil || len(listed.Topics) == 0 || len(listed.Topics[0].Partitions) == 0 {
		return 0, cmp.Or[error](err, protocol.ErrNoPartition)
	}
	found := listed.Topics[0].Partitions[0]
	return found.Offset, c.heed(t, wire.Refusal(found.ErrorCode))
}

// readTable returns the latest value of each key in a topic of one partition, and
// none if it does not exist.
func (c *cluster) readTable(ctx context.Context, name string) (table map[string][]byte, err error) {
	err = persist(ctx, func(ctx context.Context) error {
		table = map[string][]byte{}
		t, err := c.existing(ctx, name)
		if err != nil {
			return err
		}
		end, err := c.logEnd(ctx, t, 0)
		if err != nil {
			return err
		}
		return c.scan(ctx, t, 0, end, func(_ int64, m message) {
			if table[string(m.key)] = bytes.Clone(m.value); m.value == nil {
				delete(table, string(m.key))
			}
		})
	})
	return table, unlessNotFound(err)
}

// scan shows visit the messages from one offset up to another, in a topic of one
// partition. Its fetches start small, so that it reads little beyond the end.
func (c *cluster) scan(ctx context.Context, t topic, from, to int64, visit func(offset int64, m message)) error {
	for size := int64(32 << 10); from < to; size = min(2*size, pageBytes) {
		fetched, err := c.fetch(ctx, t, 0, from, size, time.Second)
		if errors.Is(err, kafka.OffsetOutOfRange) { // an operator has deleted the oldest
			if first, _ := c.offsetAt(ctx, t, 0, kafka.FirstOffset); first > from {
				from = first
				continue
			}
		}
		if err != nil {
			return err
		}
		from, err = fetched.each(func(offset int64, m message) {
			if offset < to {
				visit(offset, m)
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}
