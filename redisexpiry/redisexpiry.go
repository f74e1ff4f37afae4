// Package redisexpiry keeps tasks in Redis 6.2 or later, or Valkey, through
// go-redis: on one server, under Sentinel, or in a Cluster.
//
// A sorted set is the truth. One alarm key for each queue expires at the
// earliest due time, and its keyspace events wake the workers. A local timer
// covers an event that is late, and a slow sweep one that is lost.
//
// # URL
//
//	redis://:password@host:6379/0
//	rediss://host:6380?tls_ca=ca.pem
//	redis://sentinel:26379?master_name=main&addr=sentinel2:26379
//	redis://node:6379?addr=node2:6379
//
// sweep and replicas are those of [Config]. tls_ca, tls_cert and tls_key name PEM
// files. Other parameters go to go-redis. A Cluster is recognised by itself.
//
// # Guarantees
//
// Durable, Cancel, Replace and ExactCancel.
//
// # Limits
//
// Tasks are as safe as the server's data: turn appendonly on, and use no allkeys
// eviction policy. A queue lives on one node of a Cluster.
package redisexpiry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/backend/alarm"
	"github.com/tarry-go/tarry/internal/retry"
)

// DefaultSweep is the sweep period that a zero Config stands for.
const DefaultSweep = 5 * time.Second

// Config configures a backend that is built from the caller's own client. The
// zero value has the defaults of a URL with no parameters.
type Config struct {
	backend.Config

	// Sweep is the longest that a worker goes without a look at its queue. It
	// matters only when a wake-up is lost.
	Sweep time.Duration

	// Replicas is how many replicas must have a write before Schedule or Cancel
	// succeeds. With none, a failover can lose the last writes.
	Replicas int
}

func (c Config) resolve() (Config, error) {
	c.Sweep = cmp.Or(c.Sweep, DefaultSweep)
	if c.Sweep < time.Millisecond {
		return c, fmt.Errorf("%w sweep: %v, and it must be at least 1ms", backend.ErrInvalid, c.Sweep)
	}
	if c.Replicas < 0 {
		return c, fmt.Errorf("%w replicas: %d, and it may not be negative", backend.ErrInvalid, c.Replicas)
	}
	var err error
	c.Config, err = c.Resolve()
	return c, err
}

// New returns a backend over the caller's *redis.Client or *redis.ClusterClient,
// which it does not close. Each worker opens one more connection, to subscribe.
// While the client's pool is full, workers use connections of the backend's own,
// which have the client's options but not its hooks.
func New(ctx context.Context, client redis.UniversalClient, config Config) (backend.Backend, error) {
	s, err := start(ctx, client, config)
	if err != nil {
		return nil, err
	}
	if err := s.refuseReplicaOnly(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func start(ctx context.Context, client redis.UniversalClient, config Config) (*store, error) {
	single, _ := client.(*redis.Client)
	cluster, _ := client.(*redis.ClusterClient)
	if single == nil && cluster == nil {
		return nil, fmt.Errorf("%w client: got %T, and need a *redis.Client or *redis.ClusterClient that is not nil", backend.ErrInvalid, client)
	}
	config, err := config.resolve()
	if err != nil {
		return nil, err
	}
	s := &store{client: client, single: single, cluster: cluster, config: config}
	s.stopLogging = routeClientLog(config.Logger)
	if err := s.warnOfEviction(ctx); err != nil {
		return nil, errors.Join(describe("connect", err), s.Close())
	}
	return s, nil
}

type store struct {
	client  redis.UniversalClient
	single  *redis.Client // one of these two is client
	cluster *redis.ClusterClient
	owned   bool
	config  Config

	alarms      alarm.Registry
	sequences   sequencePool
	spares      spares
	warnOfDeaf  sync.Once
	stopLogging func()
}

func (s *store) Info() backend.Info {
	return backend.Info{
		Name:         "redisexpiry",
		Lease:        s.config.Lease,
		Repeats:      true,
		Capabilities: backend.Capabilities{Durable: true, Cancel: true, Replace: true, ExactCancel: true},
	}
}

// Drop implements backend.Dropper.
func (s *store) Drop(ctx context.Context) error {
	return describe("drop the namespace", s.removeKeys(ctx, "*"))
}

// RemoveQueue implements doctor.QueueRemover.
func (s *store) RemoveQueue(ctx context.Context, queue string) error {
	keys := append(s.keys(queue, ""), s.timetableKey(queue))
	if err := retry.Abandon(ctx, func() error { return s.client.Unlink(ctx, keys...).Err() }); err != nil {
		return describe("remove a queue", err)
	}
	// Only a scan finds the receipts. On a large server they are left to expire.
	scan, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if err := s.removeKeys(scan, queue); scan.Err() == nil {
		return describe("remove a queue", err)
	}
	return ctx.Err()
}

func (s *store) removeKeys(ctx context.Context, queuePattern string) error {
	return s.eachKey(ctx, queuePattern, func(node *redis.Client, key string) error { return node.Unlink(ctx, key).Err() })
}

func (s *store) Close() error {
	defer s.stopLogging()
	err := s.spares.close()
	if s.owned {
		err = errors.Join(err, s.client.Close())
	}
	return err
}

// primaryOf returns the client of the node that holds a key.
func (s *store) primaryOf(ctx context.Context, key string) (*redis.Client, error) {
	if s.single != nil {
		return s.single, nil
	}
	return s.cluster.MasterForKey(ctx, key)
}

// eachPrimary calls f, perhaps concurrently, and returns when ctx ends.
func (s *store) eachPrimary(ctx context.Context, f func(context.Context, *redis.Client) error) error {
	return retry.Abandon(ctx, func() error {
		if s.single != nil {
			return f(ctx, s.single)
		}
		return s.cluster.ForEachMaster(ctx, f)
	})
}

// eachKey calls f for the keys of the queues that match a pattern.
func (s *store) eachKey(ctx context.Context, queuePattern string, f func(node *redis.Client, key string) error) error {
	return s.eachPrimary(ctx, func(ctx context.Context, node *redis.Client) error {
		found := node.Scan(ctx, 0, queuePrefix(s.config.Namespace, queuePattern)+"*", 10_000).Iterator()
		for key := range found.Vals(ctx) {
			if err := f(node, key); err != nil {
				return err
			}
		}
		return found.Err()
	})
}
