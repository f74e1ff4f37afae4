package redisexpiry

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tarry-go/tarry/internal/doctor"
)

// Examine implements doctor.Patient, for every primary.
func (s *store) Examine(ctx context.Context, _ []string) ([]doctor.Finding, error) {
	var mu sync.Mutex
	var all []doctor.Finding
	err := s.eachPrimary(ctx, func(ctx context.Context, node *redis.Client) error {
		findings, err := s.examine(ctx, node)
		mu.Lock()
		defer mu.Unlock()
		for _, f := range findings {
			if s.cluster != nil {
				f.Found += " on " + node.Options().Addr
			}
			all = append(all, f)
		}
		return err
	})
	mu.Lock()
	defer mu.Unlock()
	return slices.Clone(all), describe("examine the server", err)
}

func (s *store) examine(ctx context.Context, node *redis.Client) ([]doctor.Finding, error) {
	info, err := serverInfo(ctx, node, "default")
	if err != nil || info == nil {
		return []doctor.Finding{{Check: "settings", Status: doctor.Unknown, Found: "no answer to INFO", Fix: "allow the user +info"}}, err
	}
	findings := []doctor.Finding{
		doctor.Version("Redis", info["redis_version"], "6.2"),
		doctor.Check("persistence", "aof_enabled="+info["aof_enabled"], info["aof_enabled"] == "1", doctor.Failure,
			"set appendonly yes, or a restart loses the tasks since the last snapshot"),
		doctor.Check("eviction", "maxmemory-policy="+info["maxmemory_policy"], !evictsTasks(info), doctor.Failure, "set maxmemory-policy noeviction"),
		doctor.Check("failover", info["connected_slaves"]+" replicas", info["connected_slaves"] == "0" || s.config.Replicas > 0, doctor.Warning,
			"add replicas=1 to the URL, or a failover loses the last writes"),
	}
	sent := time.Now()
	if now, err := node.Time(ctx).Result(); err == nil {
		findings = append(findings, doctor.Skew(now, sent))
	}
	fsync, fsyncErr := node.ConfigGet(ctx, "appendfsync").Result()
	events, eventsErr := node.ConfigGet(ctx, eventsSetting).Result()
	if err := cmp.Or(fsyncErr, eventsErr); isRefusal(err) {
		return append(findings, doctor.Finding{Check: "notifications", Status: doctor.Unknown, Found: "CONFIG is refused", Fix: "none is needed: PUBLISH wakes the workers"}), nil
	} else if err != nil {
		return findings, err
	}
	flags := events[eventsSetting]
	return append(findings,
		doctor.Check("sync", "appendfsync="+fsync["appendfsync"], fsync["appendfsync"] == "always", doctor.Warning,
			"set appendfsync always, or a crash can lose the last two seconds"),
		doctor.Check("notifications", eventsSetting+"="+flags, missingFlags(flags) == "", doctor.Warning,
			"add the flags "+missingFlags(flags)+"; a worker does so as it starts"),
	), nil
}
