package kafkawheel

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/listoffsets"

	"github.com/tarry-go/tarry/kafkawheel/internal/wire"
)

// A page is the answer to one fetch.
type page struct{ wire.Page }

// fetch waits up to wait for something at or after offset, which may be
// kafka.FirstOffset.
func (c *cluster) fetch(ctx context.Context, t topic, partition int, offset int64, maxBytes int64, wait time.Duration) (_ page, err error) {
	if offset == kafka.FirstOffset {
		if offset, err = c.offsetAt(ctx, t, partition, kafka.FirstOffset); err != nil {
			return page{}, err
		}
	}
	fetched, err := c.wire.Fetch(ctx, t.Topic, partition, offset, maxBytes, wait)
	return page{fetched}, c.noteError(t, err)
}

// each shows visit the page's messages, which it must clone to keep. It returns the
// offset to fetch next.
func (p page) each(visit func(offset int64, m message)) (next int64, err error) {
	return p.Each(func(offset int64, key, value []byte) { visit(offset, message{key, value}) })
}

func toLeader[Answer protocol.Message](ctx context.Context, c *cluster, t topic, partition int, request protocol.Message) (Answer, error) {
	answer, err := wire.ToLeader[Answer](ctx, c.wire, t.Topic, partition, request)
	return answer, c.noteError(t, err)
}

// logEnd returns an offset above every message that has been acknowledged.
func (c *cluster) logEnd(ctx context.Context, t topic, partition int) (int64, error) {
	return c.offsetAt(ctx, t, partition, kafka.LastOffset)
}

func (c *cluster) offsetAt(ctx context.Context, t topic, partition int, place int64) (int64, error) {
	listed, err := toLeader[*listoffsets.Response](ctx, c, t, partition, &listoffsets.Request{ReplicaID: -1, Topics: []listoffsets.RequestTopic{{
		Topic:      t.Name,
		Partitions: []listoffsets.RequestPartition{{Partition: int32(partition), CurrentLeaderEpoch: -1, Timestamp: place}},
	}}})
	if err != nil || len(listed.Topics) == 0 || len(listed.Topics[0].Partitions) == 0 {
		return 0, cmp.Or[error](err, protocol.ErrNoPartition)
	}
	found := listed.Topics[0].Partitions[0]
	return found.Offset, c.noteError(t, wire.Refusal(found.ErrorCode))
}

// readTable returns the latest value of each key in a topic of one partition, and
// none if it does not exist.
func (c *cluster) readTable(ctx context.Context, name string) (table map[string][]byte, err error) {
	err = withRetries(ctx, func(ctx context.Context) error {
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
			if m.value == nil {
				delete(table, string(m.key))
			} else {
				table[string(m.key)] = bytes.Clone(m.value)
			}
		})
	})
	return table, unlessNotFound(err)
}

// scan shows visit the messages from one offset up to another, in a topic of one
// partition. Its fetches start small, so that it reads little beyond the end.
func (c *cluster) scan(ctx context.Context, t topic, from, to int64, visit func(offset int64, m message)) error {
	return c.scanPartition(ctx, t, 0, from, to, visit)
}

func (c *cluster) scanPartition(ctx context.Context, t topic, partition int, from, to int64, visit func(offset int64, m message)) error {
	for size := int64(32 << 10); from < to; size = min(2*size, pageBytes) {
		fetched, err := c.fetch(ctx, t, partition, from, size, time.Second)
		if errors.Is(err, kafka.OffsetOutOfRange) { // an operator has deleted the oldest
			if first, _ := c.offsetAt(ctx, t, partition, kafka.FirstOffset); first > from {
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
