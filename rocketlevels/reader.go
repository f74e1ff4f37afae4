package rocketlevels

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"math"

	"github.com/apache/rocketmq-client-go/v2/primitive"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/retry"
)

// A pull at a message queue's end would wait. One from here tells both ends at once.
const beyondTheEnd = math.MaxInt64 / 2

// withReader lends the client that reads a topic without consuming it.
func (b *broker) withReader(topic string, read func(puller) error) error {
	b.readerMu.Lock() // the client's PullFrom is not safe for concurrent use
	defer b.readerMu.Unlock()
	if b.closed {
		return backend.ErrClosed
	}
	if b.reader == nil {
		reader, err := b.newPuller(b.readersGroup(), rand.Text())
		if err == nil {
			err = cmp.Or(reader.Assign(topic, nil), reader.Start())
		}
		if err != nil {
			return err
		}
		b.reader = reader
	}
	return read(b.reader)
}

// readTopic shows visit every message that the queues hold.
func (b *broker) readTopic(ctx context.Context, queues []*primitive.MessageQueue, visit func(*primitive.MessageExt)) error {
	return b.withReader(queues[0].Topic, func(reader puller) error {
		for _, q := range queues {
			ends, err := reader.PullFrom(ctx, q, beyondTheEnd, 1)
			if err != nil {
				return err
			}
			for offset := ends.MinOffset; offset < ends.MaxOffset; {
				pulled, err := reader.PullFrom(ctx, q, offset, 32)
				if err := cmp.Or(err, ctx.Err()); err != nil {
					return err
				}
				for _, m := range pulled.GetMessageExts() {
					visit(m)
				}
				offset = max(offset+1, pulled.NextBeginOffset)
			}
		}
		return nil
	})
}

// checkReadable fails only if the broker forbids a pull. A worker's own client
// would keep that to itself, and try for ever.
func (b *broker) checkReadable(ctx context.Context, topic string) error {
	queues, err := b.queuesOf(ctx, topic)
	if err != nil || len(queues) == 0 {
		return describe("find "+topic, err)
	}
	ctx, cancel := context.WithTimeout(ctx, retry.CallTimeout)
	defer cancel()
	err = retry.Abandon(ctx, func() error {
		return b.withReader(topic, func(reader puller) error {
			_, err := reader.PullFrom(ctx, queues[0], beyondTheEnd, 1)
			return err
		})
	})
	if err != nil && isForbidden(err) {
		return fmt.Errorf("%w credentials: the user needs Sub on Topic:%s* and Group:%[2]s*: %w", backend.ErrInvalid, b.prefix, err)
	}
	return nil
}
