// Package rabbitdlx keeps tasks in RabbitMQ 3.10 or later, with no plugin,
// through amqp091-go.
//
// A task carries its due time, and waits in the longest of a fixed set of TTL
// queues that fits what remains. That queue dead-letters it to the task's own,
// from which a worker sends it on or, for the last second, holds it.
//
// # URL
//
//	amqp://user:password@host:5672,host2:5672/vhost
//	amqps://user:password@host/vhost?tls_ca=ca.pem
//
// journal, classic and ack_timeout are those of [Config], and management is for
// [OpenDelay]. tls_ca, tls_cert and tls_key name PEM files. Other parameters go
// to the client.
//
// # Guarantees
//
// Durable, and with the journal Cancel and Replace. MaxHandlerTime is two thirds
// of ack_timeout.
//
// # Limits
//
// A message cannot be taken out of a queue. So a cancelled task stays until its
// next hop, and Cancel cannot tell whether there was one.
package rabbitdlx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/journal"
	"github.com/tarry-go/tarry/internal/outage"
)

// Config configures a backend that is built from the caller's own Dialer. The
// zero value has the defaults of a URL with no parameters.
type Config struct {
	backend.Config

	// Journal gives the backend Cancel, Replace, series and Pause, through a stream for each queue.
	// It concerns the tasks that this backend schedules. Any worker of this release
	// or later follows the journal for those.
	Journal bool

	// Classic chooses classic queues over quorum queues. They are faster, but
	// a broker that crashes while it dead-letters a task can lose it.
	Classic bool

	// AckTimeout is the broker's consumer_timeout. The default is the broker's
	// own, 30 minutes.
	AckTimeout time.Duration

	horizon time.Duration // the journal's, where a test shortens it
}

func (c Config) resolve() (Config, error) {
	c.AckTimeout = cmp.Or(c.AckTimeout, 30*time.Minute)
	if c.AckTimeout < 10*time.Second {
		return c, fmt.Errorf("%w ack_timeout: %v, and it must be at least 10s", backend.ErrInvalid, c.AckTimeout)
	}
	var err error
	c.Config, err = c.Resolve()
	return c, err
}

// New returns a backend that dials one connection to publish, one to declare, one for
// each worker and one for parked tasks, and dials again when they break.
func New(ctx context.Context, dial Dialer, config Config) (backend.Backend, error) {
	if dial == nil {
		return nil, fmt.Errorf("%w Dialer: it is nil", backend.ErrInvalid)
	}
	b, err := start(ctx, func(ctx context.Context) (*amqp.Connection, error) {
		began := time.Now()
		conn, err := dial(ctx)
		return conn, markRefusal(err, began)
	}, config)
	if err != nil {
		return nil, err
	}
	return b, nil
}

// A broker is the backend: one namespace on one RabbitMQ server or cluster.
type broker struct {
	topology
	journal.Calls
	config     Config
	dial       Dialer
	router     *router
	publisher  *publisher
	journal    *journal.Journal
	management *management // nil unless opened from a URL
	dead       deadQueues

	// falseDigests has the IDSum of each digest that went on where its journal did not, as
	// can happen after a power cut.
	falseDigests sync.Map

	life       context.Context // ends when the background work must stop
	stop       context.CancelFunc
	background sync.WaitGroup
	unparking  sync.Once // the first consumer starts the unparker
}

func start(ctx context.Context, dial Dialer, config Config) (*broker, error) {
	config, err := config.resolve()
	if err != nil {
		return nil, err
	}
	b := &broker{config: config, dial: dial}
	b.journal = journal.New(journal.Config{Log: streams{b}, Logger: config.Logger, Retention: journalRetention, Lead: barrierLead, Horizon: config.horizon})
	b.Calls = b.journal.Calls("rabbitdlx", config.Journal, b.store)
	b.topology = topology{namespace: config.Namespace, classic: config.Classic, horizon: b.journal.Horizon}
	b.life, b.stop = context.WithCancel(context.Background())
	b.router = newRouter(b.life, b.dial, b.topology)
	b.publisher = newPublisher(b.dial, b.router)
	_, err = b.publisher.write(ctx, nil) // only to connect
	if err == nil && !config.NoCreate {
		err = b.router.ensure(ctx, route{})
		b.keepDeclared(route{})
	}
	if err != nil {
		return nil, errors.Join(describe("connect", err), b.Close())
	}
	return b, nil
}

// keepDeclared has a route declared again in the background, every checkPeriod.
func (b *broker) keepDeclared(r route) {
	failures := &outage.Tracker{Logger: b.config.Logger.With("while", "checking routes"), Message: "tarry: cannot check the dead-letter route"}
	b.background.Go(func() { b.router.keepDeclared(r, failures) })
}

func (b *broker) Info() backend.Info {
	// The rest of the timeout is for waiting in the worker.
	has := backend.Capabilities{Durable: true, MaxHandlerTime: b.config.AckTimeout / 3 * 2}
	if b.config.Journal {
		has = b.journal.Offer(has)
	}
	return backend.Info{Name: "rabbitdlx", Lead: maxHold, Prefetches: true, Repeats: b.config.Journal, Capabilities: has}
}

func (b *broker) store(ctx context.Context, records []backend.Record, stamps []*journal.Stamp) []error {
	messages := make([]outgoing, len(records))
	for i, r := range records {
		messages[i] = stampedOutgoing(r, stamps[i])
	}
	return b.publisher.send(ctx, messages)
}

func (b *broker) Close() error {
	b.stopBackground()
	b.publisher.conn.close()
	return nil
}

// stopBackground ends all the work that could create a queue, or hold a message, without
// a call from the user.
func (b *broker) stopBackground() {
	b.stop()
	b.journal.Close()
	b.router.conn.close()
	b.dead.close()
	b.background.Wait()
}

func describe(doing string, err error) error {
	if err == nil || errors.Is(err, backend.ErrInvalid) {
		return err
	}
	return fmt.Errorf("tarry: rabbitdlx: %s: %w", doing, err)
}
