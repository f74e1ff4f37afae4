// Package rocketlevels keeps tasks in Apache RocketMQ 5.3.3 or later, through
// rocketmq-client-go.
//
// A task carries its due time, and takes the longest of the broker's delay levels
// that fits what remains. When it comes out, a worker sends it on or, for the
// last second, holds it.
//
// # URL
//
//	rocketmq://access-key:secret-key@nameserver:9876,nameserver2:9876
//
// levels, precise, timers, retention and tls_unverified are those of [Config].
//
// # Guarantees
//
// Durable, with a Retention and MaxHandlerTime that follow from retention.
//
// # Limits
//
// A message cannot be taken back, so there is no Cancel or Replace. Hops need a
// worker. Importing this package silences the client's global logger, unless
// ROCKETMQ_GO_LOG_LEVEL is set; call rlog.SetLogger to have it again. The client
// leaves a few sleeping goroutines behind each worker.
package rocketlevels

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/codec"
	"github.com/tarry-go/tarry/internal/names"
)

// Config configures a backend. Only NameServers is needed.
type Config struct {
	backend.Config

	// NameServers are each a host and a port.
	NameServers []string

	// AccessKey and SecretKey are ACL credentials.
	AccessKey, SecretKey string

	// TLSUnverified encrypts connections. The client checks no certificate, so it
	// does not stop an impostor, and it has one setting for the whole process.
	TLSUnverified bool

	// Levels is the broker's messageDelayLevel, if it is not the default. A wrong
	// table can make tasks late, but never early.
	Levels []time.Duration

	// Precise makes a delay that equals a level start on time as others do, at
	// the cost of more hops. By default it takes that one level, and is as late
	// as the broker: up to a tenth of a second.
	Precise bool

	// Timers uses timer messages in place of levels: one hop for each day.
	Timers bool

	// Retention is the broker's fileReservedTime. The default is its own, 72 hours.
	Retention time.Duration
}

func (c Config) resolve() (Config, error) {
	c.Retention = cmp.Or(c.Retention, 72*time.Hour)
	if len(c.Levels) == 0 {
		c.Levels = defaultLevels
	}
	c.Levels = slices.Clone(c.Levels)
	switch {
	case len(c.NameServers) == 0:
		return c, fmt.Errorf("%w NameServers: there are none", backend.ErrInvalid)
	case (c.AccessKey == "") != (c.SecretKey == ""):
		return c, fmt.Errorf("%w credentials: they need both an access key and a secret key", backend.ErrInvalid)
	case !slices.IsSorted(c.Levels) || c.Levels[0] < time.Second || c.Levels[0] > time.Minute:
		return c, fmt.Errorf("%w levels: they must ascend, from a first of 1s to 1m", backend.ErrInvalid)
	case c.Retention < time.Hour:
		return c, fmt.Errorf("%w retention: %v, and it must be at least 1h", backend.ErrInvalid, c.Retention)
	}
	var err error
	c.Config, err = c.Resolve()
	return c, err
}

// New returns a backend. It makes its own clients, because those that share a
// name in one process also share their credentials and their end.
func New(ctx context.Context, config Config) (backend.Backend, error) {
	config, err := config.resolve()
	if err != nil {
		return nil, err
	}
	b := &broker{config: config, planner: newPlanner(config), prefix: names.Fit(config.Namespace, "_", 40) + "-", sending: make(chan struct{}, maxSending)}
	if err := b.connect(); err != nil {
		return nil, describe("connect", err)
	}
	// Any answer from the name server will do. Brokers are met topic by topic.
	if _, err := b.queuesOf(ctx, b.topic(tasksTopic, "default")); err != nil {
		return nil, errors.Join(describe("connect", err), b.Close())
	}
	return b, nil
}

type broker struct {
	clients
	config  Config
	planner planner
	prefix  string
	sending chan struct{}
}

// The kinds of name that a queue has on the broker.
const tasksTopic, deadTopic, workersGroup = "tasks", "dead", "workers"

// retryPrefix begins the topic that the broker makes for each group.
const retryPrefix = "%RETRY%"

func (b *broker) topic(kind, queue string) string {
	return b.prefix + kind + "-" + names.Fit(queue, "_-", names.MaxLen)
}

// readersGroup is the consumer group of those who read dead tasks.
func (b *broker) readersGroup() string { return b.prefix + "readers" }

// Info shares out the broker's retention: the longest hop, a twelfth for a
// handler, a twelfth for the renewal of dead tasks, and the rest for an outage.
func (b *broker) Info() backend.Info {
	twelfth := b.config.Retention / 12
	return backend.Info{
		Name: "rocketlevels",
		Lead: b.planner.hold(),
		Capabilities: backend.Capabilities{
			Durable: true, MaxHandlerTime: twelfth, Retention: b.config.Retention - b.planner.longest() - 2*twelfth,
		},
	}
}

func (b *broker) Put(ctx context.Context, records []backend.Record) []error {
	letters := make([]letter, len(records))
	var first uint64
	for i, r := range records {
		if i%familySize == 0 {
			first = rand.Uint64() >> 1 / familySize * familySize
		}
		leg := codec.Leg{Identity: first + uint64(i%familySize), Record: codec.EncodeRecord(r)}
		letters[i] = letter{Leg: leg, queue: r.Queue, due: r.At, fresh: true}
	}
	return b.send(ctx, letters)
}

func (b *broker) Cancel(context.Context, string, string) error {
	return fmt.Errorf("%w: rocketlevels cannot cancel", backend.ErrUnsupported)
}

func describe(doing string, err error) error {
	if err == nil || errors.Is(err, backend.ErrInvalid) {
		return err
	}
	return fmt.Errorf("tarry: rocketlevels: %s: %w", doing, err)
}
