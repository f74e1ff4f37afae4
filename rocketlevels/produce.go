package rocketlevels

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/retry"
	"github.com/tarry-go/tarry/rocketlevels/internal/remoting"
)

// sendTimeout outlasts a broker's own wait for its replica, and leaves time for another.
const sendTimeout = retry.CallTimeout / 2

// A receipt says where the first of some messages was stored.
type receipt struct {
	messageQueue
	offset int64
}

// produce stores messages in a shard's message queue or, if its broker fails, on another.
func (b *rocketBackend) produce(ctx context.Context, topic string, shard int, messages ...remoting.Message) (receipt, error) {
	var tried []string
	var fault, refusal error
	for len(tried) < 2 && ctx.Err() == nil {
		mqs, err := b.writableQueues(ctx, topic)
		if err != nil {
			refusal = err
			break
		}
		mq := b.choose(mqs, shard, tried)
		if err = b.preconnect(ctx, mq, mqs); err == nil {
			var offset int64
			if offset, err = b.produceTo(ctx, mq, messages...); err == nil {
				return receipt{mq, offset}, nil
			}
		}
		tried = append(tried, mq.master)
		switch {
		case remoting.Is(err, remoting.NoPermission):
			refusal = refusedMessage(topic, err)
		case remoting.Is(err, remoting.NoTopic, remoting.NoQueue):
			refusal = err
			b.forgetRoute(topic)
		default:
			fault = cmp.Or(fault, err)
		}
	}
	// A fault may have stored the messages, so no later refusal may hide it.
	return receipt{}, describe("send", cmp.Or(fault, ctx.Err(), refusal))
}

func refusedMessage(topic string, err error) error {
	return fmt.Errorf("%w credentials: the broker refused a message for %s: %w", backend.ErrInvalid, topic, err)
}

// choose spreads the shards over a topic of any size. Only the shards of a broker that
// is unhealthy, or has been tried, go elsewhere, and then failed brokers are probed.
func (b *rocketBackend) choose(mqs []messageQueue, shard int, tried []string) messageQueue {
	inShard := func(mqs []messageQueue) messageQueue { return mqs[shard*len(mqs)/shardCount] }
	isTried := func(mq messageQueue) bool { return slices.Contains(tried, mq.master) }
	isRuledOut := func(mq messageQueue) bool { return isTried(mq) || !b.hosts.isHealthy(mq.master) }
	if mq := inShard(mqs); !isRuledOut(mq) {
		return mq
	}
	for _, mq := range mqs {
		if !isTried(mq) {
			b.hosts.probeIfFailed(mq.master, func(ctx context.Context) error { return b.probe(ctx, mq) })
		}
	}
	for _, avoid := range []func(messageQueue) bool{isRuledOut, isTried} {
		if others := slices.DeleteFunc(slices.Clone(mqs), avoid); len(others) > 0 {
			return inShard(others)
		}
	}
	return inShard(mqs)
}

// preconnect dials a broker before a send, and gives up on a slow dial if there is
// another broker. That is safe, since nothing has been sent.
func (b *rocketBackend) preconnect(ctx context.Context, mq messageQueue, mqs []messageQueue) error {
	if mqs[0].master == mqs[len(mqs)-1].master || b.hosts.isConnected(mq.master) {
		return nil
	}
	brief, cancel := context.WithTimeout(ctx, slowAnswer)
	defer cancel()
	if _, err := b.hosts.conn(brief, mq.master); err != nil && ctx.Err() == nil {
		b.hosts.setFailed(mq.master, true)
		return fmt.Errorf("cannot reach %s: %w", mq.master, err)
	}
	return nil
}

// produceTo stores messages in one message queue. It waits out a broker that is busy,
// which has stored nothing.
func (b *rocketBackend) produceTo(ctx context.Context, mq messageQueue, messages ...remoting.Message) (offset int64, err error) {
	call, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	isBusy := func(err error) bool { return remoting.Is(err, remoting.Busy) }
	_ = retry.Outage.While(call, isBusy, func() error { // err says more than that time ran out
		var conn *remoting.Conn
		if conn, err = b.hosts.conn(call, mq.master); err == nil {
			offset, err = conn.Send(call, b.prefix+"producers", mq.Queue, b.withQueueName(mq.Topic, messages)...)
		}
		return err
	})
	if ctx.Err() != nil {
		return offset, err
	}
	b.hosts.setFailed(mq.master, err != nil && !remoting.Is(err, remoting.NoPermission, remoting.NoTopic, remoting.NoQueue))
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("%s did not answer in %v", mq.master, sendTimeout)
	}
	return offset, err
}

func (b *rocketBackend) probe(ctx context.Context, mq messageQueue) error {
	_, err := b.produceTo(ctx, mq, emptyMessage(nil))
	return err
}
