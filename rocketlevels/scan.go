package rocketlevels

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/retry"
	"github.com/tarry-go/tarry/rocketlevels/internal/remoting"
)

const (
	// pullLimit is the most messages that a broker gives at once.
	pullLimit = 32
	// searchLimit is how many messages one pull looks through for a tag. The broker
	// does that in its index, without reading them.
	searchLimit = 20_000
	// theEnd is an offset that no message queue reaches.
	theEnd = math.MaxInt64
)

// scan shows visit the messages from a pull's offset, until it returns false or
// there are no more before end. It returns the offset from which to go on.
func scan(ctx context.Context, conn *remoting.Conn, pull remoting.Pull, end int64, visit func(remoting.Stored) bool) (int64, error) {
	pull.Limit = pullLimit
	if pull.Tag != "" {
		pull.Limit = searchLimit
	}
	for pull.Offset < end {
		batch, err := conn.Pull(ctx, pull)
		if err != nil {
			return pull.Offset, err
		}
		for _, m := range batch.Messages {
			if m.Offset >= end {
				return end, nil
			}
			if !visit(m) {
				return m.Offset + 1, nil
			}
		}
		if batch.Next <= pull.Offset {
			break
		}
		pull.Offset, end = min(batch.Next, end), min(end, batch.End)
	}
	return pull.Offset, nil
}

// scanAhead returns some messages from an offset on, in order and with no gap. It makes many
// pulls at once, since each brings so few.
func scanAhead(ctx context.Context, conn *remoting.Conn, pull remoting.Pull, from, end int64) (messages []remoting.Stored, _ error) {
	const pulls = 32
	var parts [pulls][]remoting.Stored
	var errs [pulls]error
	var pulling sync.WaitGroup
	for i := 0; i < pulls && from+int64(i*pullLimit) < end; i++ {
		part := pull
		part.Offset = from + int64(i*pullLimit)
		pulling.Go(func() {
			_, errs[i] = scan(ctx, conn, part, min(part.Offset+pullLimit, end), func(m remoting.Stored) bool {
				parts[i] = append(parts[i], m)
				return true
			})
		})
	}
	pulling.Wait()
	for _, m := range slices.Concat(parts[:]...) {
		if m.Offset != from+int64(len(messages)) {
			break
		}
		messages = append(messages, m)
	}
	return messages, cmp.Or(errs[:]...)
}

// peek asks for at most one message, and does not wait for it.
func (b *rocketBackend) peek(ctx context.Context, group string, mq messageQueue, offset int64) (remoting.Batch, error) {
	conn, err := b.connTo(ctx, mq)
	if err != nil {
		return remoting.Batch{}, err
	}
	batch, err := conn.Pull(ctx, remoting.Pull{Group: group, Queue: mq.Queue, Offset: offset, Limit: 1})
	return batch, b.explainRefusal(group, err)
}

// indexPace paces the looks for a message that a broker has stored. The first few follow each
// other at once, since the shortest sleep would be longer than the wait.
var indexPace = retry.Backoff{First: time.Millisecond, Limit: 100 * time.Millisecond}

// awaitIndexed waits until a message can be pulled. A broker answers a send before that.
func (b *rocketBackend) awaitIndexed(ctx context.Context, mq messageQueue, offset int64) error {
	const eagerLooks = 4
	for looks := 1; ; looks++ {
		batch, err := b.peek(ctx, b.readersGroup(), mq, offset)
		if err != nil || batch.End > offset {
			return err
		}
		if looks > eagerLooks {
			if err := indexPace.Wait(ctx, looks-eagerLooks); err != nil {
				return err
			}
		}
	}
}

func (b *rocketBackend) connTo(ctx context.Context, mq messageQueue) (*remoting.Conn, error) {
	if mq.master == "" {
		return nil, fmt.Errorf("the master of %s is away", mq.Broker)
	}
	return b.hosts.conn(ctx, mq.master)
}

var errNoGroup = fmt.Errorf("%w group", backend.ErrInvalid)

// explainRefusal makes an ErrInvalid of what only an operator can mend.
func (b *rocketBackend) explainRefusal(group string, err error) error {
	switch {
	case errors.Is(err, backend.ErrInvalid):
	case remoting.Is(err, remoting.NoPermission):
		return fmt.Errorf("%w credentials: the user needs Sub on Topic:%s* and Group:%[2]s*: %w", backend.ErrInvalid, b.prefix, err)
	case remoting.Is(err, remoting.NoGroup):
		return fmt.Errorf("%w: %s does not exist, and the brokers have autoCreateSubscriptionGroup off; run: %s",
			errNoGroup, group, b.createGroupCommand(group))
	}
	return err
}
