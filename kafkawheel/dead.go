package kafkawheel

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/codec"
)

// A dead task has the same key in its queue's dead topic as it had alive. Tasks are
// listed from the newest, so that a tombstone is read before what it discards.

// A storedMessage is a message with its offset.
type storedMessage struct {
	offset int64
	message
}

func (c *cluster) ListDead(ctx context.Context, queue, after string, limit int) ([]backend.DeadRecord, error) {
	below := int64(math.MaxInt64)
	if after != "" {
		offset, err := strconv.ParseUint(after, 10, 63)
		if err != nil {
			return nil, fmt.Errorf("%w After: it is not from a page of this backend's dead tasks", backend.ErrInvalid)
		}
		below = int64(offset)
	}
	var found []storedMessage
	err := withRetries(ctx, func(ctx context.Context) error {
		t, err := c.existing(ctx, c.name(deadTopic, queue))
		if err != nil {
			return err
		}
		tail, done, err := c.tails.borrow(ctx, t, after == "")
		if err != nil {
			return err
		}
		defer done()
		found, err = c.deadBelow(ctx, t, tail, below, limit)
		return err
	})
	records := make([]backend.DeadRecord, len(found))
	for i, m := range found {
		dead, deadErr := codec.DecodeDead(m.value)
		record, err := decode(queue, message{m.key, dead.Record})
		records[i] = backend.DeadRecord{
			Record: record, Reason: dead.Reason, DiedAt: dead.DiedAt, Err: cmp.Or(deadErr, err),
			Key: base64.RawURLEncoding.EncodeToString(m.key), Cursor: strconv.FormatInt(m.offset, 10),
		}
	}
	return records, describe("list dead tasks", unlessNotFound(err))
}

// deadBelow returns up to limit of the tasks before an offset, the last first.
func (c *cluster) deadBelow(ctx context.Context, t topic, tail *tail, below int64, limit int) (found []storedMessage, err error) {
	end, err := c.logEnd(ctx, t, 0)
	if err != nil {
		return nil, err
	}
	below = min(below, end)
	if err := tail.cover(below, end, func(from, to int64) error { return c.scan(ctx, t, from, to, tail.note) }); err != nil {
		return nil, err
	}
	// The stretches grow, to get past what has been discarded or compacted.
	for stretch := int64(limit); below > 0 && len(found) < limit; stretch = min(2*stretch, below) {
		from, room, overflowed := max(below-stretch, 0), limit-len(found), false
		var last []storedMessage
		err := c.scan(ctx, t, from, below, func(offset int64, m message) {
			tail.note(offset, m)
			if m.value == nil || !tail.isLatest(offset, m) {
				return
			}
			if len(last) == room {
				last[0], last, overflowed = storedMessage{}, last[1:], true
			}
			last = append(last, storedMessage{offset, m.clone()})
		})
		if err != nil {
			return nil, err
		}
		tail.from, below = min(tail.from, from), from
		if overflowed {
			below = last[0].offset
		}
		for _, m := range slices.Backward(last) {
			if tail.isLatest(m.offset, m.message) {
				found = append(found, m)
			}
		}
	}
	return found, nil
}

func (c *cluster) Discard(ctx context.Context, queue string, keys []string) error {
	var tombstones []message
	for _, text := range keys {
		if key, err := base64.RawURLEncoding.DecodeString(text); err == nil {
			tombstones = append(tombstones, message{key: key})
		}
	}
	return describe("discard tasks", c.erase(ctx, c.name(deadTopic, queue), tombstones))
}

// PutDead implements backend.DeadWriter.
func (c *cluster) PutDead(ctx context.Context, queue string, tasks []backend.DeadRecord) error {
	messages := make([]message, len(tasks))
	for i, r := range tasks {
		messages[i] = message{keyOf(rand.Uint64(), []byte(r.ID)), codec.EncodeDead(codec.Dead{DiedAt: r.DiedAt, Reason: r.Reason, Record: entryOf(-1, r.Record)})}
	}
	return describe("store dead tasks", withRetries(ctx, func(ctx context.Context) error {
		if _, err := c.tasksOf(ctx, queue); err != nil { // it registers the queue
			return err
		}
		t, err := c.deadOf(ctx, queue)
		if err != nil {
			return err
		}
		return c.append(ctx, t, 0, messages)
	}))
}
