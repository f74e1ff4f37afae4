package rabbitdlx

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/paging"
)

// AMQP can read a queue only by taking its messages. So while one of these calls
// runs, another sees fewer dead tasks than there are.

func (b *broker) ListDead(ctx context.Context, queue, after string, limit int) ([]backend.DeadRecord, error) {
	var all []backend.DeadRecord
	err := b.eachDead(ctx, queue, func(r backend.DeadRecord) bool {
		if all = append(all, r); len(all) > 4*limit {
			all = paging.Dead(all, after, limit)
		}
		return false
	})
	return paging.Dead(all, after, limit), describe("list dead tasks", err)
}

func (b *broker) Discard(ctx context.Context, queue string, keys []string) error {
	return describe("discard tasks", b.eachDead(ctx, queue, func(r backend.DeadRecord) bool { return slices.Contains(keys, r.Key) }))
}

func (b *broker) eachDead(ctx context.Context, queue string, discard func(backend.DeadRecord) bool) error {
	return b.withDeclarer(ctx, func(d *declarer) {
		d.browse(b.name("dead", queue), func(m amqp.Delivery) bool { return discard(deadRecord(queue, m)) })
	})
}

// deadRecord also reads what the broker itself has dead-lettered from the queue.
func deadRecord(queue string, m amqp.Delivery) backend.DeadRecord {
	a := read(queue, m)
	r := backend.DeadRecord{Record: a.Record, DiedAt: m.Timestamp, Err: a.err}
	r.Reason, _ = m.Headers[reasonHeader].(string)
	if death := lastDeath(m.Headers); death != nil && len(a.deaths) > 0 {
		r.Reason = fmt.Sprintf("the broker dead-lettered it from %s: %s", a.deaths[0].Queue, a.deaths[0].Reason)
		r.DiedAt, _ = death["time"].(time.Time)
	}
	sum := sha256.Sum256(append([]byte(m.MessageId), m.Body...))
	r.Key = fmt.Sprintf("%d-%x", max(0, r.DiedAt.Unix()), sum[:6])
	return r
}
