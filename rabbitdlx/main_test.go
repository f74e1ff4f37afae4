package rabbitdlx

import (
	"context"
	"maps"
	"os/exec"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

func TestMain(m *testing.M) { tarrytest.Main(m) }

// A fixture is a namespace, and an operator's view of it.
type fixture struct {
	*testing.T
	*broker
	url  string
	conn *amqp.Connection
}

func newFixture(t *testing.T, params ...string) *fixture {
	f := &fixture{T: t}
	f.url, _ = tarrytest.Isolate(t, tarrytest.With(tarrytest.Server(t, "rabbitmq"), params...))
	b, err := backend.Open(t.Context(), f.url, backend.Config{})
	tarrytest.Must(t, err)
	t.Cleanup(func() { tarrytest.Must(t, b.Close()) })
	f.broker, _ = b.(*broker)
	f.conn, err = f.dial(t.Context())
	tarrytest.Must(t, err)
	t.Cleanup(func() { closeConn(f.conn) })
	return f
}

func (f *fixture) on(call func(*amqp.Channel) error) {
	f.Helper()
	tarrytest.Must(f, f.declare(f.conn, func(d *declarer) { d.err = call(d.ch) }))
}

// publish waits for confirms, since a quorum queue can lose the last messages of a channel
// that closes.
func (f *fixture) publish(exchange, key string, messages ...amqp.Publishing) {
	f.Helper()
	f.on(func(ch *amqp.Channel) error {
		if err := ch.Confirm(false); err != nil {
			return err
		}
		for _, m := range messages {
			tarrytest.Eventually(f, "the broker to confirm a message", func() bool { // a new queue refuses it until it has a leader
				confirm, err := ch.PublishWithDeferredConfirm(exchange, key, false, false, m)
				tarrytest.Must(f, err)
				return confirm.Wait()
			})
		}
		return nil
	})
}

func (f *fixture) deleteQueue(name string) {
	f.on(func(ch *amqp.Channel) error {
		_, err := ch.QueueDelete(name, false, false, false)
		return err
	})
}

// next waits for a message, and passes it to use before it goes back.
func (f *fixture) next(queue string, use func(amqp.Delivery) error) (m amqp.Delivery) {
	f.Helper()
	tarrytest.Eventually(f, "a message in "+queue, func() (ok bool) {
		f.on(func(ch *amqp.Channel) (err error) {
			m, ok, err = ch.Get(queue, false)
			if ok && use != nil {
				return use(m)
			}
			return err
		})
		return ok
	})
	return m
}

func (f *fixture) setPolicy(queue string, definition map[string]any) {
	p, err := f.management.policy(f.Context(), queue)
	tarrytest.Must(f, err)
	maps.Copy(p.Definition, definition)
	tarrytest.Must(f, f.management.setPolicy(f.Context(), queue, p))
}

func (f *fixture) rabbitmqctl(args ...string) {
	f.Helper()
	wrapper := tarrytest.Server(f, "rabbitmq_wrapper")
	out, err := exec.CommandContext(context.WithoutCancel(f.Context()), wrapper, append([]string{"rabbitmqctl"}, args...)...).CombinedOutput()
	if err != nil {
		f.Fatalf("rabbitmqctl: %v\n%s", err, out)
	}
}

// workNotingDeaths returns a worker, and what Deaths tells each of its handlers.
func (f *fixture) workNotingDeaths(s tarry.Scheduler) (*tarrytest.Worker, <-chan []Death) {
	deaths := make(chan []Death, 100)
	return tarrytest.Work(f, s, "", func(ctx context.Context, _ tarry.Delivery) error {
		deaths <- Deaths(ctx)
		return nil
	}), deaths
}
