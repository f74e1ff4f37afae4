package rocketlevels

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"sync"
	"time"

	"github.com/tarry-go/tarry/internal/journal"
	"github.com/tarry-go/tarry/rocketlevels/internal/remoting"
)

// journalTopics implements journal.Log. A journal needs one order, so it is one message
// queue: the topic's first, on the first broker by name that has the topic.
type journalTopics struct {
	backend *rocketBackend
	homes   sync.Map // of *journalHome, by queue
}

// A journalHome is where a journal was last found.
type journalHome struct {
	mq messageQueue
	// askedAt is when the name servers were last asked, and routedAt when they last had mq.
	askedAt, routedAt time.Time
}

func (t *journalTopics) Append(ctx context.Context, queue string, entry []byte) error {
	mq, found, err := t.locate(ctx, queue)
	if err == nil && !found {
		mq, err = t.create(ctx, queue)
	}
	var offset int64
	if err == nil {
		offset, err = t.send(ctx, mq, entry)
	}
	if err == nil {
		err = t.backend.awaitIndexed(ctx, mq, offset)
	}
	if remoting.Is(err, remoting.NoTopic) {
		t.homes.Delete(queue)
	} else if err == nil && offset == 0 { // it was deleted, and this has made it again
		_, err = t.backend.awaitRoute(ctx, mq.Topic)
	}
	return describe("write to "+mq.Topic, err)
}

func (t *journalTopics) send(ctx context.Context, mq messageQueue, entry []byte) (offset int64, err error) {
	if _, err := t.backend.connTo(ctx, mq); err != nil {
		return 0, err
	}
	offset, err = t.backend.produceTo(ctx, mq, remoting.Message{Body: entry})
	if remoting.Is(err, remoting.NoPermission) {
		err = refusedMessage(mq.Topic, err)
	}
	return offset, err
}

// locate returns a journal's message queue. If there is none, it returns only the topic.
func (t *journalTopics) locate(ctx context.Context, queue string) (_ messageQueue, found bool, _ error) {
	known, _ := t.homes.Load(queue)
	home, _ := known.(*journalHome)
	if home == nil {
		return t.lookUp(ctx, queue, nil)
	}
	if time.Since(home.askedAt) > routeAge && t.homes.CompareAndSwap(queue, home, &journalHome{home.mq, time.Now(), home.routedAt}) {
		t.backend.hosts.background(func(ctx context.Context) { _, _, _ = t.lookUp(ctx, queue, home) }) // the old answer serves until one comes
	}
	return home.mq, true, nil
}

// lookUp asks the name servers. One that has just started may not know the journal's broker
// yet, so a journal leaves the broker that it was last on only after some time.
func (t *journalTopics) lookUp(ctx context.Context, queue string, last *journalHome) (_ messageQueue, found bool, _ error) {
	topic, now := t.backend.topic(journalTopic, queue), time.Now()
	route, err := t.backend.routeIfAny(ctx, topic)
	mqs := readable(topic, route)
	if err != nil || len(mqs) == 0 {
		return messageQueue{Queue: remoting.Queue{Topic: topic}}, false, err
	}
	if last == nil || mqs[0].Broker <= last.mq.Broker || now.Sub(last.routedAt) > registerTime {
		if last != nil && mqs[0].Broker == last.mq.Broker {
			mqs[0].master = cmp.Or(mqs[0].master, last.mq.master) // it is likely to come back there
		}
		t.homes.Store(queue, &journalHome{mqs[0], now, now})
	}
	return mqs[0], true, nil
}

// create makes a journal on the first broker that creates topics. Every process must choose
// alike, so it does not pass over a master that is away.
func (t *journalTopics) create(ctx context.Context, queue string) (messageQueue, error) {
	mq := messageQueue{Queue: remoting.Queue{Topic: t.backend.topic(journalTopic, queue)}}
	route, err := t.backend.nameServers.route(ctx, remoting.TemplateTopic)
	if err != nil {
		return mq, err
	}
	for _, broker := range route {
		if broker.Writable > 0 {
			mq.Broker, mq.master = broker.Name, broker.Master()
			if _, err = t.send(ctx, mq, journal.EmptyEntry()); err == nil {
				_, err = t.backend.awaitRoute(ctx, mq.Topic)
			}
			return mq, err
		}
	}
	return mq, t.backend.explainNoTopic(ctx, mq.Topic)
}

func (t *journalTopics) Open(queue string, from time.Time) journal.Cursor {
	return &journalCursor{journalTopics: t, queue: queue, from: from}
}

// followPace is how often a worker with no task to start reads its journal.
const followPace = time.Second

// A journalCursor pulls a journal's messages. Each read begins with the last message
// again. If that is not the same, then neither is the topic.
type journalCursor struct {
	*journalTopics
	queue string
	from  time.Time

	broker string // "" until it has found its place
	next   int64
	last   int64 // the position in the commit log of the message before next, or -1
}

func (c *journalCursor) Close() {}

func (c *journalCursor) Follow(ctx context.Context, interrupt <-chan struct{}, visit func(journal.Entry)) error {
	timer := time.NewTimer(followPace)
	defer timer.Stop()
	select {
	case <-timer.C:
		return c.ReadToEnd(ctx, visit)
	case <-interrupt:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *journalCursor) ReadToEnd(ctx context.Context, visit func(journal.Entry)) error {
	mq, found, err := c.locate(ctx, c.queue)
	if err == nil && found {
		err = c.read(ctx, mq, visit)
	}
	if remoting.Is(err, remoting.NoTopic) {
		c.homes.Delete(c.queue)
		found, err = false, nil
	}
	if err == nil && !found && c.broker != "" {
		err = journal.ErrBroken
	}
	return describe("read "+mq.Topic, c.backend.explainRefusal(c.group(), err))
}

func (c *journalCursor) group() string { return c.backend.topic(workersGroup, c.queue) }

func (c *journalCursor) read(ctx context.Context, mq messageQueue, visit func(journal.Entry)) error {
	conn, err := c.backend.connTo(ctx, mq)
	if err != nil {
		return err
	}
	log := crc32.ChecksumIEEE([]byte(mq.Broker))
	if c.broker == "" {
		if c.next, err = c.seek(ctx, mq); err != nil {
			return err
		}
		c.broker, c.last = mq.Broker, -1
		if c.next > 0 {
			visit(journal.Entry{Log: log, Position: c.next - 1})
		}
	}
	if c.broker != mq.Broker {
		return journal.ErrBroken
	}
	for end := int64(theEnd); c.next < end; {
		pull := remoting.Pull{Group: c.group(), Queue: mq.Queue, Offset: c.next, Limit: pullLimit}
		if c.last >= 0 {
			pull.Offset--
		}
		batch, err := conn.Pull(ctx, pull)
		if err != nil {
			return err
		}
		messages, err := c.skipLast(batch)
		if err != nil {
			return err
		}
		end = min(end, batch.End)
		if len(messages) > 0 {
			more, err := scanAhead(ctx, conn, pull, messages[len(messages)-1].Offset+1, end)
			if err != nil {
				return err
			}
			messages = append(messages, more...)
		}
		for _, m := range messages {
			c.next, c.last = m.Offset+1, m.Position
			visit(journal.Entry{Log: log, Position: m.Offset, Body: m.Body})
		}
		if len(messages) == 0 && c.next < end {
			if c.last < 0 {
				return fmt.Errorf("the broker does not give the message at %d", c.next)
			}
			c.last = -1 // it has grown old, or the answer had no room for a second
		}
	}
	return nil
}

// skipLast returns the messages of a batch that are new.
func (c *journalCursor) skipLast(batch remoting.Batch) ([]remoting.Stored, error) {
	switch {
	case batch.End < c.next || batch.First > c.next:
		return nil, journal.ErrBroken
	case c.last < 0:
		return batch.Messages, nil
	case batch.First == c.next:
		return nil, nil
	case len(batch.Messages) == 0 || batch.Messages[0].Position != c.last:
		return nil, journal.ErrBroken
	}
	return batch.Messages[1:], nil
}

// seek returns the offset of the first message from c.from on. The broker could search
// by itself, but only for a user with more rights.
func (c *journalCursor) seek(ctx context.Context, mq messageQueue) (int64, error) {
	for low, high, probe := int64(0), int64(theEnd), int64(0); ; probe = low + (high-low)/2 {
		batch, err := c.backend.peek(ctx, c.group(), mq, probe)
		if err != nil {
			return 0, err
		}
		low, high = max(low, batch.First), min(high, batch.End)
		switch {
		case len(batch.Messages) > 0 && batch.Messages[0].StoredAt.Before(c.from):
			low = probe + 1
		case probe >= low:
			high = min(high, probe)
		}
		if low >= high {
			return min(low, batch.End), nil
		}
	}
}
