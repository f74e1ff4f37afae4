package rocketlevels

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tarry-go/tarry/internal/retry"
	"github.com/tarry-go/tarry/rocketlevels/internal/remoting"
)

// renewDead keeps dead tasks from the broker's deletion of old messages, until ctx
// ends. One worker of the queue does that.
func (c *consumer) renewDead(ctx context.Context) {
	age := c.backend.renewalAge()
	renewals := c.outageWhile("renewing dead tasks")
	renewals.Message = "tarry: cannot renew dead tasks before the broker deletes them"
	// The first look is soon, since workers may never live for long.
	for pause := 10 * time.Second; retry.Sleep(ctx, pause) == nil; {
		pause = time.Minute
		if c.ownsFirst.Load() == 0 {
			continue
		}
		if err := c.backend.renewDeadLog(ctx, c.queue, age); err != nil {
			renewals.Note(ctx, err)
			continue
		}
		renewals.End()
		pause = age / 8
	}
}

// renewDeadLog writes every dead task again, in order, and then raises the log's floor
// past the old ones. It does nothing until the log has a message of some age, or one
// on a broker that is being drained.
func (b *rocketBackend) renewDeadLog(ctx context.Context, queue string, age time.Duration) error {
	topic := b.topic(deadTopic, queue)
	route, err := b.routeIfAny(ctx, topic)
	if err != nil {
		return err
	}
	log, err := b.openDeadLog(ctx, readable(topic, route))
	if err != nil {
		return err
	}
	open := writable(topic, route)
	if !slices.ContainsFunc(log.queues, func(q *logQueue) bool {
		return q.head >= 0 && (time.Since(q.headTime) >= age || !slices.Contains(open, q.messageQueue))
	}) {
		return nil
	}
	b.forgetRoute(topic) // it may not know of the drain
	r := renewal{deadLog: log, queue: queue, seen: map[string]bool{}}
	if err := r.catchUp(ctx); err != nil {
		return err
	}
	for _, q := range log.queues {
		if err := r.renewQueue(ctx, q); err != nil {
			return err
		}
	}
	var saving sync.Mutex // a broker can lose a group's first offsets if they come together
	return log.eachQueue(func(q *logQueue) error {
		conn, err := b.connTo(ctx, q.messageQueue)
		if err != nil || q.end == q.floor {
			return err
		}
		saving.Lock()
		defer saving.Unlock()
		return conn.SaveOffset(ctx, b.readersGroup(), q.Queue, q.end)
	})
}

// renewalBytes is about how much of the payloads a renewal holds at a time.
const renewalBytes = 1 << 20

// A renewal is one pass that writes the tasks of a dead log again.
type renewal struct {
	*deadLog
	queue string
	seen  map[string]bool
}

func (r renewal) catchUp(ctx context.Context) error {
	return r.readDiscards(ctx, func(*logQueue) int64 { return theEnd })
}

func (r renewal) renewQueue(ctx context.Context, q *logQueue) error {
	for offset := q.floor; offset < q.end; {
		var messages []remoting.Message
		size := 0
		next, err := r.scan(ctx, q, deadTag, offset, q.end, func(m remoting.Stored) bool {
			if again, ok := r.replacement(q, m); ok {
				messages, size = append(messages, again), size+deadSize(again)
			}
			return size < renewalBytes
		})
		if err == nil && len(messages) > 0 {
			err = r.write(ctx, messages)
		}
		if err != nil {
			return err
		}
		if next == offset {
			return errOutdated
		}
		offset = next
	}
	return nil
}

// replacement returns what must be written again, if anything, before the floor may pass
// a dead task. It records the task as seen, so that each is written once.
func (r renewal) replacement(q *logQueue, m remoting.Stored) (_ remoting.Message, ok bool) {
	key := keyOf(m)
	if in := r.discarded[key]; in != nil {
		// A discard in another message queue is written again: floors rise one by one,
		// and if the discard's rose first, the task would be listed again.
		return discardMessage(key), in != q
	}
	ok, r.seen[key] = !r.seen[key], true
	return deadMessage(key, m.Body), ok
}

// write also repeats the discard of any task that was discarded while it was being
// written. The discard must be the younger message, or the broker would delete it first.
func (r renewal) write(ctx context.Context, messages []remoting.Message) error {
	if err := r.writeAll(ctx, messages); err != nil {
		return err
	}
	if err := r.catchUp(ctx); err != nil {
		return err
	}
	var crossed []remoting.Message
	for _, m := range messages {
		if key := m.Properties[remoting.Key]; m.Properties[remoting.Tag] == deadTag && r.discarded[key] != nil {
			crossed = append(crossed, discardMessage(key))
		}
	}
	return r.writeAll(ctx, crossed)
}

func (r renewal) writeAll(ctx context.Context, messages []remoting.Message) error {
	for some := range deadBatches(messages) {
		if _, err := r.backend.writeDead(ctx, r.queue, some); err != nil {
			return err
		}
	}
	return nil
}
