// Package rocketlevels keeps tasks in Apache RocketMQ 5.3.3 or later, over its
// remoting protocol.
//
// A task carries its due time, and takes the longest of the broker's delay levels
// that fits what remains. When it comes out, a worker sends it on or, for the
// last second, holds it.
//
// # URL
//
//	rocketmq://access-key:secret-key@nameserver:9876,nameserver2:9876
//
// journal, levels, precise, timers, retention and tls_unverified are those of [Config].
//
// # Guarantees
//
// Durable, with a Retention and MaxHandlerTime that follow from retention.
// With the journal, Cancel and Replace.
//
// # Limits
//
// A message cannot be taken back. So a cancelled task stays until its next hop, and
// Cancel cannot tell whether there was one. Hops need a worker.
package rocketlevels

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/codec"
	"github.com/tarry-go/tarry/internal/hedge"
	"github.com/tarry-go/tarry/internal/journal"
	"github.com/tarry-go/tarry/internal/names"
	"github.com/tarry-go/tarry/internal/retry"
	"github.com/tarry-go/tarry/rocketlevels/internal/remoting"
)

// Config configures a backend. Only NameServers is needed.
type Config struct {
	backend.Config

	// NameServers are each a host and a port.
	NameServers []string

	// AccessKey and SecretKey are ACL credentials.
	AccessKey, SecretKey string

	// TLSUnverified encrypts connections. It checks no certificate, so it does not
	// stop an impostor.
	TLSUnverified bool

	// Journal gives the backend Cancel, Replace, series and Pause, through one more topic
	// for each queue. It concerns the tasks that this backend schedules. Any worker of this
	// release or later follows the journal for those.
	Journal bool

	// Levels is the broker's messageDelayLevel, if it is not the default. A wrong
	// table can make tasks late, but never early.
	Levels []time.Duration

	// Precise makes a delay that equals a level start on time as others do, at
	// the cost of more hops. By default it takes that one level, and is as late
	// as the broker: up to a tenth of a second.
	Precise bool

	// Timers uses timer messages in place of levels: one hop for each 16 hours,
	// or for a day at most if Retention is longer.
	Timers bool

	// Retention is the broker's fileReservedTime. The default is 48 hours, as in
	// the broker.conf that it ships with.
	Retention time.Duration

	horizon time.Duration // the journal's, where a test shortens it
}

func (c Config) resolve() (Config, error) {
	c.Retention = cmp.Or(c.Retention, 48*time.Hour)
	if len(c.Levels) == 0 {
		c.Levels = defaultLevels
	}
	c.Levels, c.NameServers = slices.Clone(c.Levels), slices.Clone(c.NameServers)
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

// New returns a backend.
func New(ctx context.Context, config Config) (backend.Backend, error) {
	config, err := config.resolve()
	if err != nil {
		return nil, err
	}
	dialer := remoting.Dialer{AccessKey: config.AccessKey, SecretKey: config.SecretKey, Timeout: retry.CallTimeout}
	if config.TLSUnverified {
		dialer.TLS = &tls.Config{InsecureSkipVerify: true}
	}
	b := &rocketBackend{config: config, planner: newPlanner(config), prefix: names.Fit(config.Namespace, "_", 40) + "-", hosts: newHosts(dialer)}
	b.routes.byTopic, b.deadLogs.byQueue = map[string]*cachedRoute{}, map[string]*cachedLog{}
	b.journal = journal.New(journal.Config{Log: &journalTopics{backend: b}, Logger: config.Logger, Retention: config.Retention, Horizon: config.horizon})
	b.Calls = b.journal.Calls("rocketlevels", config.Journal, b.store)
	b.nameServers = &nameServers{hosts: b.hosts, addresses: hedge.NewHosts(config.NameServers, 0)}
	// Any answer from a name server will do. Brokers are met topic by topic. The topic
	// is the namespace's own, since RocketMQ's proxy checks the right to ask.
	if _, err := b.nameServers.route(ctx, b.topic(tasksTopic, "default")); err != nil {
		return nil, errors.Join(describe("connect", err), b.Close())
	}
	return b, nil
}

// A rocketBackend is a client of one RocketMQ cluster, for one namespace. It implements
// backend.Backend.
type rocketBackend struct {
	journal.Calls
	config  Config
	planner planner
	prefix  string // begins the name of every topic and group

	hosts       *hosts
	nameServers *nameServers
	routes      routes
	deadLogs    deadLogs
	queueNames  sync.Map // by topic, those that were changed to fit it
	journal     *journal.Journal
}

func (b *rocketBackend) Close() error {
	b.journal.Close()
	b.hosts.close()
	b.deadLogs.close()
	return nil
}

// The kinds of name that a queue has on the broker.
const tasksTopic, deadTopic, journalTopic, workersGroup = "tasks", "dead", "journal", "workers"

// retryPrefix begins the topic that the broker makes for each group.
const retryPrefix = "%RETRY%"

func (b *rocketBackend) topic(kind, queue string) string {
	fitted := fitQueue(queue)
	topic := b.prefix + kind + "-" + fitted
	if fitted != queue && (kind == tasksTopic || kind == deadTopic) {
		b.queueNames.LoadOrStore(topic, queue)
	}
	return topic
}

// readersGroup is the consumer group of those who read dead tasks.
func (b *rocketBackend) readersGroup() string { return b.prefix + "readers" }

// Info divides up the time for which the broker keeps a message. The longest hop takes
// some, a sixth is for a handler and for upkeep, and the rest is how long workers may be away.
func (b *rocketBackend) Info() backend.Info {
	retention := b.config.Retention
	has := backend.Capabilities{Durable: true, MaxHandlerTime: retention / 8, Retention: retention - b.planner.longest() - retention/6}
	if b.config.Journal {
		has = b.journal.Offer(has)
	}
	return backend.Info{Name: "rocketlevels", Lead: b.planner.hold(), Prefetches: true, Repeats: b.config.Journal, Capabilities: has}
}

// renewalAge is how old a message may grow before a worker writes it again.
func (b *rocketBackend) renewalAge() time.Duration { return b.config.Retention / 24 }

func (b *rocketBackend) store(ctx context.Context, records []backend.Record, stamps []*journal.Stamp) []error {
	tasks := make([]outgoing, len(records))
	var first uint64
	for i, r := range records {
		if i%identityBlock == 0 {
			first = rand.Uint64() >> 1 / identityBlock * identityBlock
		}
		envelope := codec.Envelope{Identity: first + uint64(i%identityBlock), Record: journal.Encode(r, stamps[i])}
		tasks[i] = outgoing{Envelope: envelope, queue: r.Queue, due: r.At, fresh: true}
	}
	return b.send(ctx, tasks)
}

func describe(doing string, err error) error {
	if err == nil || errors.Is(err, backend.ErrInvalid) {
		return err
	}
	return fmt.Errorf("tarry: rocketlevels: %s: %w", doing, err)
}
