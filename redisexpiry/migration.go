package redisexpiry

import (
	"context"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tarry-go/tarry/internal/retry"
)

// While a slot migrates, a Cluster runs a script only if one node has every key
// that it declares, and a queue seldom has all of its keys. So a call then
// declares none, and goes where the keys are:
//
//   - To the source, while that has any. It refuses a key that it lacks, which may
//     have moved, and the script stops before it has changed anything.
//   - To the target, once the source has none. The target takes a key that it lacks
//     for an empty one, which is true from then on: the source can create no key.

// migrationWait is how long a call waits for keys that it needs. Other queues'
// writes may be waiting behind it.
const migrationWait = 2 * time.Second

var migrationBackoff = retry.Backoff{First: 5 * time.Millisecond, Limit: 100 * time.Millisecond}

// followSlot makes a call that the Cluster has turned away.
func (s *store) followSlot(ctx context.Context, c call) (any, error) {
	model, err := s.primaryOf(ctx, c.keys[0])
	if err != nil {
		return nil, err
	}
	owner, deadline := model.Options().Addr, time.Now().Add(migrationWait)
	for failures := 1; ; failures++ {
		answer, err := s.sendToKeys(ctx, c, model, owner)
		if !isMisrouted(err) {
			return answer, err
		}
		if time.Now().After(deadline) {
			return nil, fmt.Errorf("the queue's slot is migrating, and the call must wait for its keys to move: %w", err)
		}
		if addr, moved := redis.IsMovedError(err); moved {
			owner = resolveRedirect(addr, owner)
			s.cluster.ReloadState(ctx)
		}
		if err := migrationBackoff.Wait(ctx, failures); err != nil {
			return nil, err
		}
	}
}

func (s *store) sendToKeys(ctx context.Context, c call, model *redis.Client, owner string) (any, error) {
	node, err := s.spares.get(model, owner)
	if err != nil {
		return nil, err
	}
	target, err := movedTo(ctx, node, c.keys)
	if err != nil {
		return nil, err
	}
	if target == "" {
		return c.undeclared().sendIn(ctx, node.Pipeline())
	}
	if node, err = s.spares.get(model, resolveRedirect(target, owner)); err != nil {
		return nil, err
	}
	pipe := node.Pipeline()
	pipe.Do(ctx, "ASKING")
	return c.undeclared().sendIn(ctx, pipe)
}

// movedTo returns the address to which a node refers every one of the keys, or ""
// if it answers for any. Short-lived keys count too, since MIGRATE fails if the
// target has the key already.
func movedTo(ctx context.Context, node *redis.Client, keys []string) (target string, _ error) {
	pipe := node.Pipeline()
	for _, key := range keys {
		pipe.Exists(ctx, key)
	}
	answers, _ := pipe.Exec(ctx) // each has its own error
	for _, answer := range answers {
		addr, ask := redis.IsAskError(answer.Err())
		if !ask || target != "" && addr != target {
			return "", answer.Err()
		}
		target = addr
	}
	return target, nil
}

// resolveRedirect fills in the host, which a node may leave out if it is its own.
func resolveRedirect(addr, from string) string {
	host, port, err := net.SplitHostPort(addr)
	if err != nil || host != "" {
		return addr
	}
	host, _, _ = net.SplitHostPort(from)
	return net.JoinHostPort(host, port)
}

// undeclared moves the keys to where lua/prelude.lua looks during a migration.
func (c call) undeclared() call {
	c.args = slices.Clone(c.args)
	for _, key := range c.keys {
		c.args = append(c.args, key)
	}
	c.keys = nil
	return c
}
