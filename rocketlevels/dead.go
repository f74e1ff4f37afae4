package rocketlevels

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/codec"
	"github.com/tarry-go/tarry/internal/journal"
	"github.com/tarry-go/tarry/internal/limits"
	"github.com/tarry-go/tarry/rocketlevels/internal/remoting"
)

// A queue's dead topic is a log. Each message has a dead task's key, and a tag
// that says whether the task has died or has been discarded.
const deadTag, discardedTag = "dead", "discarded"

// keyForm matches the keys that deadLetter makes.
var keyForm = regexp.MustCompile(`^([0-9a-f]+-[0-9]+|[0-9a-z]+-[A-Z2-7]{16})$`)

const maxKey = 1 << 10

func deadMessage(key string, body []byte) remoting.Message {
	return remoting.Message{Properties: map[string]string{remoting.Tag: deadTag, remoting.Key: key}, Body: body}
}

func discardMessage(key string) remoting.Message {
	return emptyMessage(map[string]string{remoting.Tag: discardedTag, remoting.Key: key})
}

func deadSize(m remoting.Message) int { return len(m.Body) + 256 }

// deadBatches are as large as one message of tasks, since a broker's maxMessageSize
// is for a whole batch.
func deadBatches(messages []remoting.Message) iter.Seq[[]remoting.Message] {
	return bySize(messages, messageBytes, deadSize)
}

// writeDead appends a batch to the log. Using one shard keeps the log in order.
func (b *rocketBackend) writeDead(ctx context.Context, queue string, messages []remoting.Message) (receipt, error) {
	return b.produce(ctx, b.topic(deadTopic, queue), 0, messages...)
}

// deadLetter writes tasks to the dead log, and finishes each once the log has it.
func (c *consumer) deadLetter(ctx context.Context, entries []*entry, reasonOf func(index int) string) (errs []error) {
	now := time.Now()
	messages := make([]remoting.Message, len(entries))
	for i, e := range entries {
		key := fmt.Sprintf("%x-%d", e.Identity, e.Requeues) // a repeat makes no second dead task
		if e.err != nil {
			key = limits.NewID(now)
		}
		messages[i] = deadMessage(key, codec.EncodeDead(codec.Dead{DiedAt: now, Reason: reasonOf(i), Record: e.Record}))
	}
	for some := range deadBatches(messages) {
		_, err := c.backend.writeDead(ctx, c.queue, some)
		for range some {
			if err == nil {
				c.ledger.finish(entries[len(errs)])
			}
			errs = append(errs, err)
		}
	}
	return errs
}

func (b *rocketBackend) ListDead(ctx context.Context, queue, after string, limit int) (page []backend.DeadRecord, err error) {
	err = b.withDeadLog(ctx, queue, func(log *deadLog) error {
		return log.walk(ctx, after, func(key string, m remoting.Stored) bool {
			dead, deadErr := codec.DecodeDead(m.Body)
			record, _, err := journal.Decode(queue, dead.Record)
			page = append(page, backend.DeadRecord{Record: record, Key: key, Reason: dead.Reason, DiedAt: dead.DiedAt, Err: cmp.Or(deadErr, err)})
			return len(page) < limit
		})
	})
	if err != nil {
		return nil, describe("read dead tasks", b.explainRefusal(b.readersGroup(), err))
	}
	return page, nil
}

func (b *rocketBackend) Discard(ctx context.Context, queue string, keys []string) error {
	// A message creates the topic if there is no route. A real key needs that, since
	// its task may be on a master that is away.
	route, err := b.routeIfAny(ctx, b.topic(deadTopic, queue))
	if err != nil || len(route) == 0 && !slices.ContainsFunc(keys, keyForm.MatchString) {
		return describe("discard tasks", err)
	}
	var messages []remoting.Message
	for _, key := range keys {
		if len(key) <= maxKey && !strings.ContainsAny(key, "\x01\x02") { // any other names no task, and would spoil the batch
			messages = append(messages, discardMessage(key))
		}
	}
	return describe("discard tasks", b.writeReadable(ctx, queue, messages))
}

// PutDead implements backend.DeadWriter.
func (b *rocketBackend) PutDead(ctx context.Context, queue string, tasks []backend.DeadRecord) error {
	messages := make([]remoting.Message, len(tasks))
	for i, r := range tasks {
		dead := codec.Dead{DiedAt: r.DiedAt, Reason: r.Reason, Record: backend.AppendRecord(nil, r.Record)}
		messages[i] = deadMessage(limits.NewID(time.Now()), codec.EncodeDead(dead))
	}
	for _, kind := range []string{tasksTopic, deadTopic} { // the first is how a queue is found
		if _, err := b.ensureTopic(ctx, b.topic(kind, queue)); err != nil {
			return err
		}
	}
	return describe("store dead tasks", b.writeReadable(ctx, queue, messages))
}

// writeReadable returns once a listing would see the messages. One who may not read cannot
// list either, and so need not wait.
func (b *rocketBackend) writeReadable(ctx context.Context, queue string, messages []remoting.Message) error {
	for some := range deadBatches(messages) {
		first, err := b.writeDead(ctx, queue, some)
		if err != nil {
			return err
		}
		if err := b.awaitIndexed(ctx, first.messageQueue, first.offset+int64(len(some))-1); err != nil && !errors.Is(err, backend.ErrInvalid) {
			return err
		}
	}
	return nil
}
