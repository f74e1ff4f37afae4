// Package rabbitdlx keeps tasks in RabbitMQ 3.10 or later, with no plugin,
// through amqp091-go.
//
// A task carries its due time, and waits in the longest of a fixed set of TTL
// queues that fits what remains. That queue dead-letters it to the task's own,
// from which a worker sends it on or, for the last second, holds it.
//
// # URL
//
//	amqp://user:password@host:5672/vhost
//	amqps://user:password@host/vhost?tls_ca=ca.pem
//
// classic and ack_timeout are those of [Config], and management is for
// [OpenDelay]. tls_ca, tls_cert and tls_key name PEM files. Other parameters go
// to the client.
//
// # Guarantees
//
// Durable. MaxHandlerTime is two thirds of ack_timeout.
//
// # Limits
//
// A message cannot be taken out of a queue, so there is no Cancel or Replace.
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
	"github.com/tarry-go/tarry/internal/retry"
)

// checkPeriod bounds how long a route that someone has deleted stays missing.
const checkPeriod = 10 * time.Second

// Config configures a backend that is built from the caller's own Dialer. The
// zero value has the defaults of a URL with no parameters.
type Config struct {
	backend.Config

	// Classic chooses classic queues over quorum queues. They are faster, but
	// a broker that crashes while it dead-letters a task can lose it.
	Classic bool

	// AckTimeout is the broker's consumer_timeout. The default is the broker's
	// own, 30 minutes.
	AckTimeout time.Duration
}

func (c Config) resolve() (Config, error) {
	if c.AckTimeout = cmp.Or(c.AckTimeout, 30*time.Minute); c.AckTimeout < 10*time.Second {
		return c, fmt.Errorf("%w ack_timeout: %v, and it must be at least 10s", backend.ErrInvalid, c.AckTimeout)
	}
	var err error
	c.Config, err = c.Resolve()
	return c, err
}

// A Dialer opens a connection, without the client's own recovery. Its heartbeat
// takes the place of Config.Lease.
type Dialer func(ctx context.Context) (*amqp.Connection, error)

// New returns a backend that dials one connection to publish, and one for each
// worker, and dials again when they break.
func New(ctx context.Context, dial Dialer, config Config) (backend.Backend, error) {
	b, err := start(ctx, dial, config)
	if err != nil {
		return nil, err
	}
	return b, nil
}

type broker struct {
	topology
	config     Config
	dial       Dialer
	publisher  *publisher
	management *management // nil unless opened from a URL

	stop     context.CancelFunc
	checking sync.WaitGroup
}

func start(ctx context.Context, dial Dialer, config Config) (*broker, error) {
	if dial == nil {
		return nil, fmt.Errorf("%w Dialer: it is nil", backend.ErrInvalid)
	}
	config, err := config.resolve()
	if err != nil {
		return nil, err
	}
	b := &broker{topology: topology{namespace: config.Namespace, classic: config.Classic}, config: config, dial: dial}
	b.publisher = newPublisher(dial, b.topology)
	if !config.NoCreate {
		b.publisher.routes[route{}] = true
	}
	if err := b.publisher.check(ctx); err != nil {
		if errors.Is(err, amqp.ErrCredentials) || errors.Is(err, amqp.ErrVhost) || errors.Is(err, amqp.ErrSASL) {
			err = fmt.Errorf("%w credentials or virtual host: %w", backend.ErrInvalid, err)
		}
		b.publisher.close()
		return nil, describe("connect", err)
	}
	life, stop := context.WithCancel(context.Background())
	b.stop = stop
	b.checking.Go(func() { b.keepRoutes(life) })
	return b, nil
}

func (b *broker) keepRoutes(ctx context.Context) {
	for well := true; retry.Sleep(ctx, checkPeriod) == nil; {
		call, cancel := context.WithTimeout(ctx, retry.CallTimeout)
		err := b.publisher.check(call)
		cancel()
		if err != nil && well && ctx.Err() == nil {
			b.config.Logger.Warn("tarry: cannot check the dead-letter routes", "error", err)
		}
		well = err == nil
	}
}

func (b *broker) Info() backend.Info {
	return backend.Info{
		Name: "rabbitdlx",
		Lead: rungs.Hold(),
		// The rest of the timeout is for waiting in the worker.
		Capabilities: backend.Capabilities{Durable: true, MaxHandlerTime: b.config.AckTimeout / 3 * 2},
	}
}

func (b *broker) Put(ctx context.Context, records []backend.Record) []error {
	letters := make([]letter, len(records))
	for i, r := range records {
		letters[i] = letterOf(r)
	}
	return b.publisher.send(ctx, letters)
}

func (b *broker) Cancel(context.Context, string, string) error {
	return fmt.Errorf("%w: rabbitdlx cannot cancel", backend.ErrUnsupported)
}

// withDeclarer runs a rare operation on a connection of its own, which it closes
// when ctx ends, since the client's calls take no context.
func (b *broker) withDeclarer(ctx context.Context, f func(*declarer)) error {
	conn, err := b.dial(ctx)
	if err != nil {
		return err
	}
	defer hangUp(conn)
	defer context.AfterFunc(ctx, func() { hangUp(conn) })()
	if err := b.declare(conn, f); err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	return nil
}

func (b *broker) Close() error {
	b.stop()
	b.publisher.close()
	b.checking.Wait()
	return nil
}

// hangUp closes a connection even if the broker has stopped reading it.
func hangUp(conn *amqp.Connection) {
	_ = conn.CloseDeadline(time.Now().Add(2 * time.Second)) // it is closed either way
}

func describe(doing string, err error) error {
	if err == nil || errors.Is(err, backend.ErrInvalid) {
		return err
	}
	return fmt.Errorf("tarry: rabbitdlx: %s: %w", doing, err)
}
