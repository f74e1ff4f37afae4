package rocketlevels

import (
	"context"
	"iter"
	"strconv"
	"time"

	"github.com/tarry-go/tarry/internal/batch"
	"github.com/tarry-go/tarry/internal/codec"
	"github.com/tarry-go/tarry/internal/journal"
	"github.com/tarry-go/tarry/rocketlevels/internal/remoting"
)

const (
	// Tasks that are scheduled together get consecutive identities, in blocks of this
	// size. A block goes to one message queue, so that its tasks can share messages.
	identityBlock = 32
	// shardCount is how many of a topic's message queues can be used.
	shardCount = 16
	// messageBytes is the size at which a message takes no more tasks. One task may be larger.
	messageBytes = 64 << 10
)

// An outgoing is a task that is about to be sent on its next hop.
type outgoing struct {
	codec.Envelope
	queue   string
	due     time.Time
	fresh   bool // it has just been scheduled
	retried bool // it is for a Retry
}

// shardOf returns the number from which a task's message queue follows. Duplicates of a
// task have the same shard, so one worker sees them all and can drop the repeats. Each
// requeue scatters a block, so that what a busy worker gives back reaches the others.
func shardOf(envelope codec.Envelope) int {
	block, position, requeues := envelope.Identity/identityBlock, envelope.Identity%identityBlock, uint64(envelope.Requeues)
	if requeues == 0 {
		return int(block % shardCount)
	}
	const stride = 7 // it visits every shard, and crosses to another message queue at each step
	return int((block + (position+requeues)*stride) % shardCount)
}

// send packs tasks that take the same hop into one message, since a broker's own
// batches cannot be delayed.
func (b *rocketBackend) send(ctx context.Context, tasks []outgoing) []error {
	type destination struct {
		queue string
		shard int
		hop   hop
	}
	now := time.Now()
	return batch.Split(tasks,
		func(task outgoing) destination {
			remaining := task.due.Sub(now)
			if codec.IsStamped(task.Record) {
				remaining = b.planner.ladder.Cap(remaining, journal.LongestHop(task.Record, b.journal.Horizon))
			}
			return destination{task.queue, shardOf(task.Envelope), b.planner.next(remaining, task.fresh)}
		},
		func(to destination, group []outgoing) (errs []error) {
			for some := range bySize(group, messageBytes, func(task outgoing) int { return len(task.Record) }) {
				envelopes := make([]codec.Envelope, len(some))
				for i, task := range some {
					envelopes[i] = task.Envelope
				}
				_, err := b.produce(ctx, b.topic(tasksTopic, to.queue), to.shard, message(to.hop, codec.EncodeEnvelopes(envelopes)))
				for range some {
					errs = append(errs, err)
				}
			}
			return errs
		})
}

// bySize cuts items into runs, each of which ends with the item that fills it.
func bySize[T any](items []T, full int, sizeOf func(T) int) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		start, size := 0, 0
		for i, item := range items {
			size += sizeOf(item)
			if size < full && i < len(items)-1 {
				continue
			}
			if !yield(items[start : i+1]) {
				return
			}
			start, size = i+1, 0
		}
	}
}

func message(h hop, body []byte) remoting.Message {
	m := remoting.Message{Properties: map[string]string{}, Body: body}
	if h.level > 0 {
		m.Properties[remoting.DelayLevel] = strconv.Itoa(h.level)
	} else if h.timer > 0 {
		m.Properties[remoting.TimerDelay] = strconv.FormatInt(h.timer.Milliseconds(), 10)
	}
	return m
}

// emptyMessage returns a message with no task, which a worker of any version passes over.
func emptyMessage(properties map[string]string) remoting.Message {
	return remoting.Message{Properties: properties, Body: codec.EncodeEnvelopes(nil)}
}
