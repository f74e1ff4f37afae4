package rabbitdlx

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tarry-go/tarry/backend"
)

// A topology names and declares what one namespace keeps on the broker:
//
//	NS/wait/TTL    a rung: a fanout exchange, and a queue that dead-letters to NS/due
//	NS/delay/NAME  a named delay: the same, with its TTL in a policy
//	NS/due         a direct exchange, whose routing key is the task's queue
//	NS/queue/Q     tasks that are due or between hops; dead-letters to NS/dead/Q
//	NS/dead/Q      dead tasks
//	NS/parked      what NS/due could not route
//	NS/index       a message for each queue and named delay, as AMQP cannot list them
//
// No name of a namespace or queue has a slash, so these cannot collide. Their
// arguments are a stored format: the broker refuses to declare them otherwise.
type topology struct {
	namespace string
	classic   bool
}

func (t topology) name(parts ...string) string { return t.namespace + "/" + strings.Join(parts, "/") }

func (t topology) rungName(ttl time.Duration) string { return t.name("wait", ttl.String()) }

// A declarer makes calls on one channel. After its first error it does nothing.
type declarer struct {
	topology
	conn *amqp.Connection
	ch   *amqp.Channel
	err  error
}

// declare uses a channel of its own, because a refusal closes that.
func (t topology) declare(conn *amqp.Connection, f func(*declarer)) error {
	ch, err := conn.Channel()
	if err != nil {
		return err
	}
	d := &declarer{topology: t, conn: conn, ch: ch}
	f(d)
	_ = ch.Close() // d.err says more
	return t.classify(d.err)
}

// classify marks the refusals that no repeat would mend.
func (t topology) classify(err error) error {
	switch replyCode(err) {
	case amqp.PreconditionFailed:
		return fmt.Errorf("%w namespace: a queue or exchange exists with other arguments; "+
			"check the classic parameter, or use another namespace: %w", backend.ErrInvalid, err)
	case amqp.AccessRefused:
		return fmt.Errorf("%w credentials: the user needs all three permissions on ^%s/ and to write to amq.default: %w",
			backend.ErrInvalid, t.namespace, err)
	}
	return err
}

func replyCode(err error) int {
	if e, ok := errors.AsType[*amqp.Error](err); ok && e != nil && e.Server {
		return e.Code
	}
	return 0
}

func (d *declarer) do(call func() error) {
	if d.err == nil {
		d.err = call()
	}
}

func (d *declarer) exchange(name, kind string, args amqp.Table) {
	d.do(func() error { return d.ch.ExchangeDeclare(name, kind, true, false, false, false, args) })
}

func (d *declarer) bind(queue, exchange, key string) {
	d.do(func() error { return d.ch.QueueBind(queue, key, exchange, false, nil) })
}

// queue returns the number of messages that are ready in it.
func (d *declarer) queue(name string, more amqp.Table) (messages int) {
	args := amqp.Table{"x-queue-type": "classic"}
	if !d.classic {
		// RabbitMQ 4 drops a message at its 20th return, and 3 misreads "no limit".
		args = amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": int64(1_000_000_000)}
	}
	maps.Copy(args, more)
	d.do(func() error {
		q, err := d.ch.QueueDeclare(name, true, false, false, false, args)
		messages = q.Messages
		return err
	})
	return messages
}

// deadLettering adds what makes it at-least-once, where the queue type can.
func (t topology) deadLettering(args amqp.Table) amqp.Table {
	if args["x-overflow"] = "reject-publish"; !t.classic {
		args["x-dead-letter-strategy"] = "at-least-once"
	}
	return args
}

// entrance declares a queue behind a fanout exchange, which leaves a message's
// routing key free to name its destination.
func (d *declarer) entrance(name string, args amqp.Table) {
	d.queue(name, args)
	d.exchange(name, amqp.ExchangeFanout, nil)
	d.bind(name, name, "")
}

func (d *declarer) base() {
	d.entrance(d.name("parked"), nil)
	d.exchange(d.name("due"), amqp.ExchangeDirect, amqp.Table{"alternate-exchange": d.name("parked")})
}

func (d *declarer) rung(ttl time.Duration) {
	d.entrance(d.rungName(ttl), d.deadLettering(amqp.Table{
		"x-message-ttl": ttl.Milliseconds(), "x-dead-letter-exchange": d.name("due"),
	}))
}

func (d *declarer) destination(queue string) {
	ready, dead := d.name("queue", queue), d.name("dead", queue)
	d.enlist(dead)
	d.queue(dead, nil)
	d.queue(ready, d.deadLettering(amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": dead}))
	d.bind(ready, d.name("due"), queue)
}

// checkRights tries those that a worker would otherwise first need for a hop or an
// outcome. The broker checks them as a queue that dead-letters is created and
// bound. A trial message would do too, but an alarm would block its connection.
func (d *declarer) checkRights() {
	name := d.name("wait", "check-"+rand.Text())
	d.do(func() error {
		_, err := d.ch.QueueDeclare(name, false, false, true, false, amqp.Table{"x-queue-type": "classic", "x-dead-letter-exchange": ""})
		return err
	})
	d.bind(name, d.name("due"), name)
	d.deleteQueue(name)
}

func (d *declarer) deleteQueue(name string) {
	d.do(func() error {
		_, err := d.ch.QueueDelete(name, false, false, false)
		return err
	})
}

// count returns the number of messages that are ready in a queue. It creates
// nothing, and a queue that is missing closes the channel.
func (d *declarer) count(queue string) (messages int) {
	d.do(func() error {
		q, err := d.ch.QueueDeclarePassive(queue, true, false, false, false, nil)
		messages = q.Messages
		return err
	})
	return messages
}

func (d *declarer) exists(queue string) (found bool) {
	d.do(func() error {
		err := d.declare(d.conn, func(probe *declarer) { probe.count(queue) })
		if found = err == nil; replyCode(err) == amqp.NotFound {
			return nil
		}
		return err
	})
	return found
}

// enlist adds a queue to the index, unless it exists already.
func (d *declarer) enlist(queue string) {
	if d.exists(queue) {
		return
	}
	d.queue(d.name("index"), nil)
	d.do(func() error {
		return d.ch.Publish("", d.name("index"), false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(queue)})
	})
}

// browse shows take the messages that are in a queue, if it exists. Those for which
// it returns true are removed, and the rest go back.
func (d *declarer) browse(queue string, take func(amqp.Delivery) bool) {
	if !d.exists(queue) {
		return
	}
	var kept uint64
	count, returned := d.count(queue), 0
	for ; count > 0 && d.err == nil; count-- {
		var message amqp.Delivery
		var ok bool
		if message, ok, d.err = d.ch.Get(queue, false); !ok {
			break
		}
		if take(message) {
			d.do(func() error { return message.Ack(false) })
		} else {
			kept, returned = message.DeliveryTag, returned+1
		}
	}
	if returned == 0 {
		return
	}
	d.do(func() error { return d.ch.Nack(kept, true, true) })
	// They go back in their own time, and the next to browse must find them.
	for tries := 0; tries < 200 && d.err == nil && d.count(queue) < returned; tries++ {
		time.Sleep(5 * time.Millisecond)
	}
}

// listed reads the index.
func (d *declarer) listed() (queues, delays []string) {
	d.browse(d.name("index"), func(entry amqp.Delivery) bool {
		if queue, ok := strings.CutPrefix(string(entry.Body), d.name("dead", "")); ok {
			queues = append(queues, queue)
		} else if delay, ok := strings.CutPrefix(string(entry.Body), d.name("delay", "")); ok {
			delays = append(delays, delay)
		}
		return false
	})
	slices.Sort(queues)
	return slices.Compact(queues), delays
}
