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
	"github.com/segmentio/kafka-go/protocol/listoffsets"

	"github.com/tarry-go/tarry/internal/retry"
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
func (c *cluster) fetch(ctx context.Context, t topic, partition int, offset int64, maxBytes int64, wait time.Duration) (page, error) {
	ctx, cancel := context.WithTimeout(ctx, wait+retry.CallTimeout/2)
	defer cancel()
	fetched, err := c.client.Fetch(ctx, &kafka.FetchRequest{
		Topic: t.name, Partition: partition, Offset: offset, MinBytes: 1, MaxBytes: maxBytes, MaxWait: max(wait, time.Millisecond),
	})
	if err != nil {
		return page{}, err
	}
	return page{records: fetched.Records, from: max(offset, fetched.LogStartOffset), end: fetched.HighWatermark}, fetched.Error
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
	// nothing to step over. An answer with no batch at all may be throttled.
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
	ctx, cancel := context.WithTimeout(ctx, retry.CallTimeout/2)
	defer cancel()
	answer, err := c.transport.RoundTrip(ctx, c.client.Addr, &listoffsets.Request{ReplicaID: -1, Topics: []listoffsets.RequestTopic{{
		Topic:      t.name,
		Partitions: []listoffsets.RequestPartition{{Partition: int32(partition), CurrentLeaderEpoch: -1, Timestamp: kafka.LastOffset}},
	}}})
	listed, ok := answer.(*listoffsets.Response)
	if err != nil || !ok || len(listed.Topics) == 0 || len(listed.Topics[0].Partitions) == 0 {
		return 0, cmp.Or[error](err, protocol.ErrNoPartition)
	}
	end := listed.Topics[0].Partitions[0]
	return end.Offset, codeError(end.ErrorCode)
}

func codeError(code int16) error {
	if code == 0 {
		return nil
	}
	return kafka.Error(code)
}

// readTable returns the latest value of each key in a topic's first partition.
func (c *cluster) readTable(ctx context.Context, t topic) (map[string][]byte, error) {
	table := map[string][]byte{}
	end, err := c.logEnd(ctx, t, 0)
	for offset := kafka.FirstOffset; err == nil && end > 0 && offset < end; {
		var p page
		if p, err = c.fetch(ctx, t, 0, offset, pageBytes, time.Second); err != nil {
			break
		}
		offset, err = p.each(func(_ int64, m message) {
			if table[string(m.key)] = bytes.Clone(m.value); m.value == nil {
				delete(table, string(m.key))
			}
		})
	}
	return table, err
}
