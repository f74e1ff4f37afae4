package rabbitdlx

import (
	"context"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tarry-go/tarry/backend"
)

// Queues implements backend.Counter.
func (b *broker) Queues(ctx context.Context) ([]string, error) {
	queues, _, err := b.listQueues(ctx)
	return queues, describe("list queues", err)
}

// Count implements backend.Counter. Queues share the rungs, so it cannot tell how many tasks
// are pending. What it gives as overdue is all that waits for a worker, hops too.
func (b *broker) Count(ctx context.Context, queue string, _ time.Time) (backend.Counts, error) {
	counts := backend.Counts{Estimated: true}
	err := retryWhileQueueStarts(ctx, func() error {
		return b.withConnection(ctx, func(conn *amqp.Connection) error {
			if err := b.declare(conn, func(d *declarer) { counts.Overdue = d.countIfFound(b.name("queue", queue)) }); err != nil {
				return err
			}
			// With the readers' lock, no listing hides dead tasks. This reader takes none.
			r, err := b.newReader(ctx, conn, b.name("dead", queue), nil)
			if err == nil && r != nil {
				err = b.declare(conn, func(d *declarer) { counts.Dead = d.countIfFound(r.queue) })
			}
			return err
		})
	})
	return counts, describe("count tasks", err)
}

// countIfFound counts the messages that are ready. A declaration answers with no messages and
// no consumers when a queue is slow, so it checks that answer with a Get.
func (d *declarer) countIfFound(queue string) (ready int) {
	if !d.findQueue(queue) {
		return 0
	}
	d.do(func() error {
		q, err := d.ch.QueueDeclarePassive(queue, true, false, false, false, nil)
		if ready = q.Messages; err != nil || q.Messages+q.Consumers > 0 {
			return err
		}
		m, found, err := d.ch.Get(queue, false)
		if err != nil || !found {
			return err
		}
		ready = int(m.MessageCount) + 1
		return m.Nack(false, true)
	})
	return ready
}
