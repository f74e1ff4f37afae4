package redisexpiry

import (
	"context"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/tarry-go/tarry/backend"
)

const eventsSetting = "notify-keyspace-events"

// Ping implements backend.Pinger, for every primary.
func (s *store) Ping(ctx context.Context) error {
	return describe("ping", s.eachPrimary(ctx, func(ctx context.Context, node *redis.Client) error {
		err := s.promptly(ctx, node, node, func(ctx context.Context, client redis.Cmdable) error { return client.Ping(ctx).Err() })
		if isForbidden(err) { // a producer need not have that right, and the server has answered
			return nil
		}
		return err
	}))
}

// enableEvents adds to the server's flags, which other applications may need.
func enableEvents(ctx context.Context, node redis.Cmdable) error {
	settings, err := node.ConfigGet(ctx, eventsSetting).Result()
	if err != nil {
		return err
	}
	flags := settings[eventsSetting]
	if missing := missingFlags(flags); missing != "" {
		return node.ConfigSet(ctx, eventsSetting, flags+missing).Err()
	}
	return nil
}

// missingFlags returns what is lacking of: keyspace channels, string commands
// and expiry. A stands for every class of command.
func missingFlags(flags string) (missing string) {
	flags = strings.ReplaceAll(flags, "A", "$x")
	for _, flag := range "K$x" {
		if !strings.ContainsRune(flags, flag) {
			missing += string(flag)
		}
	}
	return missing
}

// serverInfo reads a section of INFO, which works where CONFIG is refused. It
// returns nothing if that is refused too.
func serverInfo(ctx context.Context, node *redis.Client, section string) (map[string]string, error) {
	text, err := node.Info(ctx, section).Result()
	if isRefusal(err) {
		_, err := hello(ctx, node) // the refusal may have been the connection's
		return nil, err
	}
	fields := map[string]string{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		fields[name] = value
	}
	return fields, err
}

// hello returns the server's version, mode and role, which it tells any user. It
// returns nothing from a proxy that lacks the command.
func hello(ctx context.Context, node *redis.Client) (map[string]string, error) {
	reply := redis.NewMapStringInterfaceCmd(ctx, "hello")
	if err := node.Process(ctx, reply); isRefusal(err) {
		return nil, node.Ping(ctx).Err()
	}
	fields := map[string]string{}
	for name, value := range reply.Val() {
		fields[name], _ = value.(string)
	}
	return fields, reply.Err()
}

func isClusterNode(ctx context.Context, node *redis.Client) (bool, error) {
	info, err := serverInfo(ctx, node, "cluster")
	if info != nil || err != nil {
		return info["cluster_enabled"] == "1", err
	}
	greeting, err := hello(ctx, node)
	return greeting["mode"] == "cluster", err
}

// isBehindSentinel goes by the name that go-redis gives such a client.
func isBehindSentinel(node *redis.Client) bool { return node.Options().Addr == "FailoverClient" }

// refuseReplicaOnly goes by the server, since a client does not show that option.
func (s *store) refuseReplicaOnly(ctx context.Context) error {
	return s.eachPrimary(ctx, func(ctx context.Context, node *redis.Client) error {
		if !isBehindSentinel(node) {
			return nil
		}
		greeting, err := hello(ctx, node)
		if greeting["role"] == "replica" {
			return fmt.Errorf("%w client: it leads to a replica, and tarry writes; turn ReplicaOnly off", backend.ErrInvalid)
		}
		return describe("connect", err)
	})
}

func evictsTasks(memory map[string]string) bool {
	return strings.HasPrefix(memory["maxmemory_policy"], "allkeys")
}

func (s *store) warnOfEviction(ctx context.Context) error {
	return s.eachPrimary(ctx, func(ctx context.Context, node *redis.Client) error {
		memory, err := serverInfo(ctx, node, "memory")
		if evictsTasks(memory) {
			s.config.Logger.Warn("tarry: the server's eviction policy can delete tasks; set maxmemory-policy to noeviction",
				"policy", memory["maxmemory_policy"])
		}
		return err
	})
}
