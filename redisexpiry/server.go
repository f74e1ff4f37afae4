package redisexpiry

import (
	"context"
	"strings"

	"github.com/redis/go-redis/v9"
)

const eventsSetting = "notify-keyspace-events"

// enableEvents adds to the server's flags, which other applications may need.
func enableEvents(ctx context.Context, node *redis.Client) error {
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
		return nil, node.Ping(ctx).Err()
	}
	fields := map[string]string{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		fields[name] = value
	}
	return fields, err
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
