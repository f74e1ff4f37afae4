package rabbitdlx

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tarry-go/tarry/internal/journal"
)

const (
	// journalRetention outlasts a weekend with no worker.
	journalRetention = 72 * time.Hour
	// The broker deletes whole segments, and its own are 500 MB.
	journalSegmentBytes = 16 << 20

	// barrierLead is about how long a barrier takes to come back. See journal.Config.Lead.
	barrierLead = 2 * time.Millisecond
)

// journal declares a stream. One of digests is found by its journal's name, and stays out
// of the index: a reader declares it, and must not publish while there may be an alarm.
func (d *declarer) journal(key string) {
	name := d.name("journal", key)
	if !strings.HasSuffix(key, digestsKey("")) {
		d.addToIndex(name)
	}
	if d.passive {
		d.count(name)
	}
	d.do(func() error {
		_, err := d.ch.QueueDeclare(name, true, false, false, false, amqp.Table{
			"x-queue-type": "stream", "x-max-age": fmt.Sprintf("%.0fh", journalRetention.Hours()), "x-stream-max-segment-size-bytes": int64(journalSegmentBytes),
		})
		return err
	})
}

// streams implements journal.Log.
type streams struct{ *broker }

func (s streams) Append(ctx context.Context, queue string, entry []byte) error {
	return stream{s.broker, queue}.append(ctx, rand.Text(), entry, nil)
}

func (s streams) Open(queue string, from time.Time) journal.Cursor {
	entries, digests := stream{s.broker, queue}, stream{s.broker, digestsKey(queue)}
	return &journalCursor{
		entries:  streamCursor{stream: entries, from: from, prefetch: 512},
		digests:  streamCursor{stream: digests, from: from, prefetch: 16},
		digester: newDigester(entries, digests),
	}
}

// A journalCursor reads a journal: from its digests until it has first caught up, and
// then entry by entry. It sees to it that what it reads in the second way gets a digest.
type journalCursor struct {
	entries, digests streamCursor
	digester         *digester
	hasCaughtUp      bool
	lastDigest       *uint32 // its IDSum, if the last entry came from one
}

var errFarBehind = errors.New("the journal is long")

func (c *journalCursor) ReadToEnd(ctx context.Context, visit func(journal.Entry)) error {
	for limit := digestWeight; ; { // a shorter journal has no digest
		weight := 0
		err := c.entries.readToEnd(ctx, func(e streamEntry) error {
			c.take(e, visit)
			if weight += weightOf(e.DigestEntry); weight >= limit && !c.hasCaughtUp {
				return errFarBehind
			}
			return nil
		})
		if errors.Is(err, journal.ErrBroken) && c.lastDigest != nil {
			c.entries.falseDigests.Store(*c.lastDigest, nil) // or the next cursor would end here too
		}
		if !errors.Is(err, errFarBehind) {
			c.hasCaughtUp = c.hasCaughtUp || err == nil
			return err
		}
		if c.readDigests(ctx, visit) {
			limit = 4 * digestWeight // more than follows the newest digest, so it means a gap
		} else {
			limit *= 2
		}
	}
}

// readDigests moves the cursor on, for as far as digests join up with its last entry.
func (c *journalCursor) readDigests(ctx context.Context, visit func(journal.Entry)) (moved bool) {
	defer c.digests.unsubscribe()
	c.digests.last = nil // one that was no use last time may be now
	err := c.digests.readToEnd(ctx, func(digest streamEntry) error {
		entries := entriesAfter(*c.entries.last, digest)
		if _, isFalse := c.entries.falseDigests.Load(digest.IDSum); isFalse || len(entries) == 0 {
			return nil
		}
		for _, e := range entries {
			visit(journal.Entry{Position: e.Offset, Body: e.Body})
		}
		c.entries.last = new(entries[len(entries)-1])
		c.lastDigest, moved = new(digest.IDSum), true
		return nil
	})
	if err != nil && ctx.Err() == nil {
		c.entries.config.Logger.Warn("tarry: cannot read the journal's digests; reading it entry by entry", "queue", c.entries.key, "error", err)
	}
	if moved {
		c.digester.skipTo(*c.entries.last)
	}
	return moved
}

func (c *journalCursor) Follow(ctx context.Context, interrupt <-chan struct{}, visit func(journal.Entry)) error {
	return c.entries.follow(ctx, interrupt, func(e streamEntry) error {
		c.take(e, visit)
		return nil
	})
}

func (c *journalCursor) take(e streamEntry, visit func(journal.Entry)) {
	c.lastDigest = nil
	visit(journal.Entry{Position: e.Offset, Body: e.Body})
	c.digester.add(e)
}

func (c *journalCursor) Close() {
	c.digester.close()
	c.entries.unsubscribe()
}
