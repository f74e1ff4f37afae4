package rabbitdlx

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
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
//	NS/journal/Q   a stream of the marks that cancel and replace tasks; its digests are in NS/journal/Q/digests
//	NS/paused/Q    an empty queue, which exists while Q is paused
//	NS/parked      what NS/due could not route
//	NS/index       a message for each queue, journal and named delay, as AMQP cannot list them
//	NS/lock/...    an exclusive queue, while a process reads NS/index or NS/dead/Q
//
// No name of a namespace or queue has a slash, so these cannot collide. Their
// arguments are a stored format: the broker refuses to declare them otherwise.
type topology struct {
	namespace string
	classic   bool
	horizon   time.Duration // the longest rung for a task that follows a journal
}

func (t topology) name(parts ...string) string { return t.namespace + "/" + strings.Join(parts, "/") }

func (t topology) rungName(ttl time.Duration) string { return t.name("wait", ttl.String()) }

// A declarer declares, deletes and inspects queues and exchanges on one channel. It
// keeps its first error, and after that does nothing.
type declarer struct {
	topology
	conn *amqp.Connection
	ch   *amqp.Channel
	err  error

	passive bool // it only verifies what exists, and creates and binds nothing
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

// declareMissing is declare for what most likely exists. It first verifies that,
// since a binding takes a lock on every node, and so waits for one that hangs. A
// binding that is missing shows when a message needs it.
func (t topology) declareMissing(conn *amqp.Connection, f func(*declarer)) error {
	err := t.declare(conn, func(d *declarer) {
		d.passive = true
		f(d)
	})
	if replyCode(err) == amqp.NotFound {
		return t.declare(conn, f)
	}
	return err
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
	if d.passive {
		d.do(func() error { return d.ch.ExchangeDeclarePassive(name, kind, true, false, false, false, nil) })
	}
	d.do(func() error { return d.ch.ExchangeDeclare(name, kind, true, false, false, false, args) })
}

func (d *declarer) bind(queue, exchange, key string) {
	if !d.passive {
		d.do(func() error { return d.ch.QueueBind(queue, key, exchange, false, nil) })
	}
}

// RabbitMQ 4 drops a message at its 20th return, and 3 misreads "no limit".
const deliveryLimit = 1_000_000_000

// queue declares a queue, and returns the number of messages that are ready in it.
func (d *declarer) queue(name string, more amqp.Table) (messages int) {
	args := amqp.Table{"x-queue-type": "classic"}
	if !d.classic {
		args = amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": int64(deliveryLimit)}
	}
	maps.Copy(args, more)
	if d.passive {
		d.count(name)
	}
	d.do(func() error {
		q, err := d.ch.QueueDeclare(name, true, false, false, false, args)
		messages = q.Messages
		return err
	})
	return messages
}

// deadLettering adds to a queue's arguments those that make its dead-lettering
// at-least-once, where the queue type can.
func (t topology) deadLettering(args amqp.Table) amqp.Table {
	args["x-overflow"] = "reject-publish"
	if !t.classic {
		args["x-dead-letter-strategy"] = "at-least-once"
	}
	return args
}

// fanoutQueue declares a queue behind a fanout exchange, which leaves a message's
// routing key free to name its destination.
func (d *declarer) fanoutQueue(name string, args amqp.Table) {
	d.queue(name, args)
	d.exchange(name, amqp.ExchangeFanout, nil)
	d.bind(name, name, "")
}

func (d *declarer) sharedRoute() {
	d.fanoutQueue(d.name("parked"), nil)
	d.exchange(d.name("due"), amqp.ExchangeDirect, amqp.Table{"alternate-exchange": d.name("parked")})
}

func (d *declarer) rung(ttl time.Duration) {
	d.fanoutQueue(d.rungName(ttl), d.deadLettering(amqp.Table{
		"x-message-ttl": ttl.Milliseconds(), "x-dead-letter-exchange": d.name("due"),
	}))
}

// taskQueue declares what one of tarry's queues needs: NS/queue/Q and NS/dead/Q.
func (d *declarer) taskQueue(queue string) {
	ready, dead := d.name("queue", queue), d.name("dead", queue)
	d.addToIndex(dead)
	d.queue(dead, nil)
	d.queue(ready, d.deadLettering(amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": dead}))
	d.bind(ready, d.name("due"), queue)
}

// checkRights tries the permissions that a worker would otherwise first need for a hop
// or an outcome. The broker checks them as a queue that dead-letters is created and
// bound. A trial message would do too, but an alarm would block its connection.
func (d *declarer) checkRights() {
	name := d.name("wait", "check-"+rand.Text())
	d.exclusive(name, amqp.Table{"x-dead-letter-exchange": ""})
	d.bind(name, d.name("due"), name)
	d.deleteQueue(name)
}

// exclusive declares a queue that no other connection can, and that ends with this one.
func (d *declarer) exclusive(name string, args amqp.Table) {
	args["x-queue-type"] = "classic"
	d.do(func() error {
		_, err := d.ch.QueueDeclare(name, false, false, true, false, args)
		return err
	})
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

// findQueue asks the broker for a queue, on another channel so that a miss does not
// close this one. Any other failure becomes the declarer's error.
func (d *declarer) findQueue(queue string) (found bool) {
	d.do(func() error {
		err := d.declare(d.conn, func(probe *declarer) { probe.count(queue) })
		found = err == nil
		if replyCode(err) == amqp.NotFound {
			return nil
		}
		return err
	})
	return found
}
