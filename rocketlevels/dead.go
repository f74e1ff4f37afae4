package rocketlevels

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/apache/rocketmq-client-go/v2/primitive"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/codec"
	"github.com/tarry-go/tarry/internal/limits"
	"github.com/tarry-go/tarry/internal/paging"
	"github.com/tarry-go/tarry/internal/retry"
)

// A queue's dead topic is a log. Each message has a dead task's key, and a tag
// that says whether it keeps the task or discards it. The broker deletes old
// messages, so a worker writes each dead task again before that happens.
const keptTag, discardedTag = "dead", "discarded"

// A grave is what the log says about one key.
type grave struct {
	body                []byte
	keptAt, discardedAt time.Time // of the latest messages
}

func (b *broker) writeDead(ctx context.Context, queue, key, tag string, body []byte) error {
	m := message(b.topic(deadTopic, queue), 0, hop{}, body)
	return b.sendMessage(ctx, m.WithTag(tag).WithKeys([]string{key}))
}

func (b *broker) writeDiscard(ctx context.Context, queue, key string) error {
	return b.writeDead(ctx, queue, key, discardedTag, codec.EncodeParcel(nil))
}

func (c *consumer) bury(ctx context.Context, e *entry, reason string) error {
	now := time.Now()
	key := fmt.Sprintf("%x-%d", e.Identity, e.Turn) // a repeat makes no second grave
	if e.err != nil {
		key = limits.NewID(now)
	}
	return c.broker.writeDead(ctx, c.queue, key, keptTag, codec.EncodeDead(codec.Dead{DiedAt: now, Reason: reason, Record: e.Record}))
}

func (b *broker) ListDead(ctx context.Context, queue, after string, limit int) ([]backend.DeadRecord, error) {
	graves, err := b.readGraves(ctx, queue)
	var all []backend.DeadRecord
	for key, g := range graves {
		if g.discardedAt.IsZero() {
			dead, deadErr := codec.DecodeDead(g.body)
			record, err := codec.DecodeRecord(queue, dead.Record)
			all = append(all, backend.DeadRecord{Record: record, Key: key, Reason: dead.Reason, DiedAt: dead.DiedAt, Err: cmp.Or(deadErr, err)})
		}
	}
	return paging.Dead(all, after, limit), err
}

func (b *broker) Discard(ctx context.Context, queue string, keys []string) error {
	topic := b.topic(deadTopic, queue)
	queues, err := b.queuesOf(ctx, topic)
	if err == nil && len(queues) == 0 {
		err = b.findTopic(ctx, topic, func(name string) bool { return name == topic })
		if errors.Is(err, backend.ErrNotFound) {
			return nil // a message would create the topic
		}
		return cmp.Or(err, describe("discard tasks", fmt.Errorf("no broker takes messages for %s", topic)))
	}
	if err != nil {
		return describe("discard tasks", err)
	}
	for _, key := range keys {
		if err := b.writeDiscard(ctx, queue, key); err != nil {
			return err
		}
	}
	return nil
}

func (c *consumer) renewDead(ctx context.Context) {
	period := c.broker.config.Retention / 24
	// The first look is soon, since workers may never live for a whole period.
	for pause := 10 * time.Second; retry.Sleep(ctx, pause) == nil; {
		if pause = time.Minute; !c.leads.Load() {
			continue
		}
		if err := c.broker.renewGraves(ctx, c.queue, period); err == nil {
			pause = period
		} else if ctx.Err() == nil {
			c.broker.config.Logger.Warn("tarry: cannot renew dead tasks before the broker deletes them", "queue", c.queue, "error", err)
		}
	}
}

// renewGraves writes again the dead tasks that were last written age ago.
func (b *broker) renewGraves(ctx context.Context, queue string, age time.Duration) error {
	graves, err := b.readGraves(ctx, queue)
	for key, g := range graves {
		switch {
		case err != nil:
			return err
		case g.discardedAt.IsZero() && time.Since(g.keptAt) >= age:
			err = b.writeDead(ctx, queue, key, keptTag, g.body)
		case !g.discardedAt.IsZero() && g.keptAt.After(g.discardedAt):
			err = b.writeDiscard(ctx, queue, key) // it crossed a renewal, and must outlast it
		}
	}
	return err
}

func (b *broker) readGraves(ctx context.Context, queue string) (map[string]grave, error) {
	topic := b.topic(deadTopic, queue)
	queues, err := b.queuesOf(ctx, topic)
	if err != nil || len(queues) == 0 {
		return nil, describe("read dead tasks", err)
	}
	graves, err := retry.Abandonable(ctx, func() (map[string]grave, error) {
		graves := map[string]grave{}
		return graves, b.readTopic(ctx, queues, func(m *primitive.MessageExt) {
			key, stored := strings.TrimSpace(m.GetKeys()), time.UnixMilli(m.StoreTimestamp)
			switch g := graves[key]; m.GetTags() {
			case keptTag:
				graves[key] = grave{body: m.Body, keptAt: stored, discardedAt: g.discardedAt}
			case discardedTag:
				graves[key] = grave{keptAt: g.keptAt, discardedAt: stored}
			}
		})
	})
	return graves, describe("read dead tasks", err)
}
