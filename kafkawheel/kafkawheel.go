// Package kafkawheel keeps tasks in Kafka, through segmentio/kafka-go.
//
// Each queue is stored in a compacted topic. Workers share its partitions
// through a consumer group, and each replays its own into a hierarchical timing
// wheel. When tasks fall due it reads up to a freshly requested log end, so that
// no cancel is missed, and then hands them to the engine.
//
// # URL
//
//	kafka://host:9092,host2:9092
//	kafka://user:password@host:9093?sasl=scram-sha-512&tls=true
//
// partitions and replication are those of [Config]. sasl is plain (the default
// with a user), scram-sha-256 or scram-sha-512. tls=true turns TLS on, as do
// tls_ca, tls_cert and tls_key, which name PEM files.
//
// # Guarantees
//
// Durable, Cancel and Replace. Cancel cannot tell whether a task existed.
//
// # Limits
//
// A worker keeps about a hundred bytes for each pending task. A topic's
// partitions cannot be added to. Crashes cost a task no attempt.
package kafkawheel

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/names"
	"github.com/tarry-go/tarry/internal/timetable"
	"github.com/tarry-go/tarry/kafkawheel/internal/wire"
)

// Config configures a backend. Only Brokers is needed.
type Config struct {
	backend.Config

	// Brokers are each a host, and a port unless it is 9092.
	Brokers []string

	// TLS, SASL and Dial are those of kafka.Transport.
	TLS  *tls.Config
	SASL sasl.Mechanism
	Dial func(ctx context.Context, network, address string) (net.Conn, error)

	// Partitions is for a queue's topic, when tarry creates it. It is also the
	// most workers that can share the queue. The default is 8.
	Partitions int

	// Replication is for topics that tarry creates. The default is 3, or as many
	// as the cluster has brokers for, and no fewer than the broker's own default.
	Replication int
}

// New returns a backend with connections of its own, since a worker's long polls
// must end when it closes.
func New(ctx context.Context, config Config) (backend.Backend, error) {
	var err error
	if config.Config, err = config.Resolve(); err != nil {
		return nil, err
	}
	if len(config.Brokers) == 0 || config.Partitions < 0 || config.Partitions > 1000 || config.Replication < 0 {
		return nil, fmt.Errorf("%w Config: it needs brokers, and 1 to 1,000 partitions", backend.ErrInvalid)
	}
	config.Partitions = cmp.Or(config.Partitions, 8)
	c := &cluster{config: config, prefix: names.Fit(config.Namespace, "_", names.MaxLen) + "-", tails: tails{kept: map[topic]*tail{}}}
	c.bookings.Open = c.openBookings
	c.connect("tarry")
	if err := c.askAnyBroker(ctx); err != nil {
		return nil, errors.Join(describe("connect", err), c.Close())
	}
	return c, nil
}

// A cluster is the backend: one namespace's topics and groups in one Kafka cluster.
type cluster struct {
	config   Config
	prefix   string
	wire     *wire.Client
	client   *kafka.Client // for what concerns no partition or group
	topics   sync.Map      // of topic, by name: those that have been checked
	tails    tails
	listings listings
	bookings timetable.Logs
}

func (c *cluster) connect(clientID string) {
	c.wire = wire.New(wire.Config{Seeds: c.config.Brokers, ClientID: clientID, TLS: c.config.TLS, SASL: c.config.SASL, Dial: c.config.Dial})
	c.client = c.wire.Admin()
}

// The kinds of name that a queue has on the broker.
const tasksTopic, deadTopic, rateTopic, workersGroup = "tasks", "dead", "rate", "workers"

func (c *cluster) name(kind, queue string) string {
	return c.prefix + kind + "-" + names.Fit(queue, "_-", names.MaxLen+16)
}

func (c *cluster) Info() backend.Info {
	return backend.Info{Name: "kafkawheel", Capabilities: backend.Capabilities{Durable: true, Cancel: true, Replace: true}, Repeats: true}
}

// Ping implements backend.Pinger. Any one broker will do.
func (c *cluster) Ping(ctx context.Context) error { return describe("ping", c.askAnyBroker(ctx)) }

func (c *cluster) askAnyBroker(ctx context.Context) error {
	_, err := c.client.Metadata(ctx, &kafka.MetadataRequest{Topics: []string{}})
	return err
}

func (c *cluster) Close() error {
	c.tails.close()
	c.listings.close()
	c.bookings.Close()
	c.wire.Close()
	return nil
}
