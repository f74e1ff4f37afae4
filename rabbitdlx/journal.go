package rabbitdlx

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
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

// journal declares a stream.
func (d *declarer) journal(key string) {
	name := d.name("journal", key)
	d.addToIndex(name)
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

// A journalCursor reads a journal: from its digests while it is far behind, and then
// entry by entry. It sees to it that what it reads in the second way gets a digest.
type journalCursor struct {
	entries, digests streamCursor
	digester         *digester
	hasCaughtUp      bool
	// unproven is the IDSum of the digest that the last entry came from, until the journal
	// has shown that it has that entry too.
	unproven *uint32
}

var errFarBehind = errors.New("the journal is long")

func (c *journalCursor) ReadToEnd(ctx context.Context, visit func(journal.Entry)) error {
	// A short journal is not worth a look at the digests. The doubling keeps that look
	// cheap where they have a gap, or cannot be read.
	for limit := digestWeight / entryWeight; ; limit *= 2 {
		read := 0
		err := c.entries.readToEnd(ctx, func(e streamEntry) error {
			c.take(e, visit)
			if read++; read == limit && !c.hasCaughtUp {
				return errFarBehind
			}
			return nil
		})
		if errors.Is(err, journal.ErrBroken) && c.unproven != nil {
			c.entries.falseDigests.Store(*c.unproven, nil) // or the next cursor would end here too
		}
		if !errors.Is(err, errFarBehind) {
			c.hasCaughtUp = c.hasCaughtUp || err == nil
			return err
		}
		c.readDigests(ctx, visit)
	}
}

// readDigests moves the cursor on, for as far as digests join up with its last entry.
func (c *journalCursor) readDigests(ctx context.Context, visit func(journal.Entry)) {
	defer c.digests.unsubscribe()
	c.digests.last = nil // one that was no use last time may be now
	// After a fault, the entries themselves serve.
	_ = c.digests.readToEnd(ctx, func(digest streamEntry) error {
		last := c.entries.last
		entries := entriesAfter(*last, digest)
		if _, isFalse := c.entries.falseDigests.Load(digest.IDSum); isFalse || len(entries) == 0 {
			return nil
		}
		for _, e := range entries {
			*last = streamEntry{DigestEntry: e, offset: last.offset + 1}
			visit(journal.Entry{Position: last.offset, Body: e.Body})
		}
		c.unproven = &digest.IDSum
		return nil
	})
	c.digester.skipTo(*c.entries.last)
}

func (c *journalCursor) Follow(ctx context.Context, interrupt <-chan struct{}, visit func(journal.Entry)) error {
	return c.entries.follow(ctx, interrupt, func(e streamEntry) error {
		c.take(e, visit)
		return nil
	})
}

func (c *journalCursor) take(e streamEntry, visit func(journal.Entry)) {
	c.unproven = nil
	visit(journal.Entry{Position: e.offset, Body: e.Body})
	c.digester.add(e)
}

func (c *journalCursor) Close() {
	c.digester.close()
	c.entries.unsubscribe()
}
