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
				counts.Dead, err = r.countAlone()
			}
			return err
		})
	})
	return counts, describe("count tasks", err)
}

func (d *declarer) countIfFound(queue string) int {
	if !d.findQueue(queue) {
		return 0
	}
	return d.count(queue)
}
