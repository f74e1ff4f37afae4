package rabbitdlx

import (
	"context"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tarry-go/tarry/internal/retry"
)

// keepRoute has the queue's route checked, and takes back the tasks that were
// parked while it was missing, until ctx ends.
func (s *session) keepRoute(ctx context.Context) {
	for left := 0; ctx.Err() == nil; _ = retry.Sleep(ctx, checkPeriod) {
		err := s.broker.publisher.check(ctx, route{queue: s.queue})
		if err == nil {
			left, err = s.unpark(ctx, left)
		}
		if err != nil && ctx.Err() == nil {
			s.broker.config.Logger.Warn("tarry: cannot look for parked tasks", "queue", s.queue, "error", err)
		}
	}
}

// unpark returns how many messages it left, which are other queues'. While that
// number stays the same it does not read them again.
func (s *session) unpark(ctx context.Context, leftBefore int) (left int, err error) {
	parked, moved := s.broker.name("parked"), 0
	err = s.broker.declare(s.conn, func(d *declarer) {
		if left = d.queue(parked, nil); left == leftBefore {
			return
		}
		d.browse(parked, func(m amqp.Delivery) bool {
			if d.do(ctx.Err); m.RoutingKey != s.queue {
				return false
			}
			d.do(func() error { return s.broker.publisher.send(ctx, []letter{unparked(s.queue, m)})[0] })
			moved++
			return true
		})
	})
	if err != nil {
		return -1, err
	}
	if moved > 0 {
		s.broker.config.Logger.Warn("tarry: took back tasks that were parked while their route was missing", "queue", s.queue, "tasks", moved)
	}
	return left - moved, nil
}

// unparked keeps the message as it is, so that it is read as if it had arrived.
func unparked(queue string, m amqp.Delivery) letter {
	delete(m.Headers, "x-delivery-count")
	return letter{queue: queue, Publishing: amqp.Publishing{
		ContentType: m.ContentType, MessageId: m.MessageId, Headers: m.Headers, Body: m.Body, DeliveryMode: amqp.Persistent,
	}}
}
