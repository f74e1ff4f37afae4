package rocketlevels

import (
	"context"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/rocketlevels/internal/remoting"
)

// A count reads this much of each message queue's backlog, and takes the rest to be alike.
const sampleMessages, sampleBytes = 2000, 4 << 20

// An unread is the part of a message queue that the workers' offset has not passed.
type unread struct {
	messageQueue
	from, end int64
}

// Count implements backend.Counter. The levels are the broker's own, so it cannot tell how
// many tasks are pending. What it gives as overdue is the due tasks past the workers' offsets.
func (b *rocketBackend) Count(ctx context.Context, queue string, now time.Time) (backend.Counts, error) {
	counts := backend.Counts{Estimated: true}
	backlog, err := b.unread(ctx, queue)
	for i := 0; err == nil && i < len(backlog); i++ {
		var due int
		due, err = b.countDue(ctx, queue, backlog[i], now)
		counts.Overdue += due
	}
	if err == nil {
		err = b.withDeadLog(ctx, queue, func(log *deadLog) (err error) {
			counts.Dead, err = log.count(ctx)
			return err
		})
	}
	return counts, describe("count tasks", b.explainRefusal(b.readersGroup(), err))
}

// unread returns the message queues of a queue that have a backlog.
func (b *rocketBackend) unread(ctx context.Context, queue string) (backlog []unread, err error) {
	topic := b.topic(tasksTopic, queue)
	route, err := b.routeIfAny(ctx, topic)
	if err != nil {
		return nil, err
	}
	for _, mq := range readable(topic, route) {
		conn, err := b.connTo(ctx, mq)
		if err != nil {
			return nil, err
		}
		saved, _, err := conn.Offset(ctx, b.topic(workersGroup, queue), mq.Queue)
		if err != nil {
			return nil, err
		}
		bounds, err := b.peek(ctx, b.readersGroup(), mq, saved)
		if err != nil {
			return nil, err
		}
		if from := max(saved, bounds.First); from < bounds.End {
			backlog = append(backlog, unread{mq, from, bounds.End})
		}
	}
	return backlog, nil
}

func (b *rocketBackend) countDue(ctx context.Context, queue string, u unread, now time.Time) (int, error) {
	conn, err := b.connTo(ctx, u.messageQueue)
	if err != nil {
		return 0, err
	}
	due, size := 0, 0
	pull := remoting.Pull{Group: b.readersGroup(), Queue: u.Queue, Offset: u.from}
	next, err := scan(ctx, conn, pull, min(u.end, u.from+sampleMessages), func(m remoting.Stored) bool {
		if _, isCopy := m.Properties[copyProperty]; !isCopy { // most are withdrawn
			for _, e := range decodeEntries(queue, m.Body) {
				if !e.record.At.After(now) {
					due++
				}
			}
		}
		size += len(m.Body)
		return size < sampleBytes
	})
	return int(int64(due) * (u.end - u.from) / max(next-u.from, 1)), err
}

// count reads the log to its end.
func (l *deadLog) count(ctx context.Context) (n int, err error) {
	err = l.readDiscards(ctx, func(q *logQueue) int64 { return q.end })
	for i := 0; err == nil && i < len(l.queues); i++ {
		err = l.readDead(ctx, i, func(string, remoting.Stored) bool { return true })
	}
	for key := range l.positions {
		if l.discarded[key] == nil {
			n++
		}
	}
	return n, err
}
