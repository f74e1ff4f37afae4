package redisexpiry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tarry-go/tarry/backend"
)

// A dead task's key is its ID in the stream.
var streamID = regexp.MustCompile(`^[0-9]{1,19}-[0-9]{1,19}$`)

func (s *store) Queues(ctx context.Context) ([]string, error) {
	var mu sync.Mutex
	var queues []string
	err := s.eachKey(ctx, "*", func(node *redis.Client, key string) error {
		queue, name, _ := strings.Cut(strings.TrimPrefix(key, s.config.Namespace+":{"), "}:")
		if name == "tasks" || name == "dead" && node.XLen(ctx, key).Val() > 0 {
			mu.Lock()
			defer mu.Unlock()
			queues = append(queues, queue)
		}
		return nil
	})
	mu.Lock()
	defer mu.Unlock()
	return slices.Clone(queues), describe("list queues", err)
}

func (s *store) Stats(ctx context.Context, queue string, now time.Time) (backend.Stats, error) {
	tx, due := s.client.TxPipeline(), s.key(queue, "due")
	pending, running, dead := tx.ZCard(ctx, due), tx.ZCard(ctx, s.key(queue, "leases")), tx.XLen(ctx, s.key(queue, "dead"))
	overdue, first := tx.ZCount(ctx, due, "-inf", strconv.FormatInt(now.UnixMicro(), 10)), tx.ZRangeWithScores(ctx, due, 0, 0)
	if _, err := tx.Exec(ctx); err != nil {
		return backend.Stats{}, describe("count tasks", err)
	}
	stats := backend.Stats{Pending: int(pending.Val()), Overdue: int(overdue.Val()), Running: int(running.Val()), Dead: int(dead.Val())}
	if stats.Overdue > 0 {
		stats.OldestOverdue = now.Sub(time.UnixMicro(int64(first.Val()[0].Score)))
	}
	return stats, nil
}

func (s *store) Get(ctx context.Context, queue, id string) (backend.Stored, error) {
	tx := s.client.TxPipeline()
	stored, running := tx.HGet(ctx, s.key(queue, "tasks"), id), tx.HExists(ctx, s.key(queue, "claims"), id)
	if _, err := tx.Exec(ctx); errors.Is(err, redis.Nil) {
		return backend.Stored{}, backend.ErrNotFound
	} else if err != nil {
		return backend.Stored{}, describe("get a task", err)
	}
	record, err := decode(queue, id, stored.Val())
	return backend.Stored{Record: record, Running: running.Val(), Err: err}, nil
}

func (s *store) List(ctx context.Context, queue string, after backend.Cursor, limit int) (found []backend.Stored, _ error) {
	answer, err := s.run(ctx, listScript, queue, lane{}, scoreOf(after.At), after.ID, limit).StringSlice()
	for fields := range slices.Chunk(answer, 3) {
		record, err := decode(queue, fields[0], fields[2])
		if err != nil { // it still needs its place in the order
			score, _ := strconv.ParseFloat(fields[1], 64)
			record.At = time.UnixMicro(int64(score))
		}
		found = append(found, backend.Stored{Record: record, Err: err})
	}
	return found, describe("list tasks", err)
}

func (s *store) ListDead(ctx context.Context, queue, after string, limit int) (found []backend.DeadRecord, _ error) {
	if after = cmp.Or(after, "0-0"); !streamID.MatchString(after) {
		return nil, fmt.Errorf("%w After: it did not come from ListDead", backend.ErrInvalid)
	}
	entries, err := s.client.XRangeN(ctx, s.key(queue, "dead"), "("+after, "+", int64(limit)).Result()
	for _, entry := range entries {
		field := func(name string) string {
			value, _ := entry.Values[name].(string)
			return value
		}
		timestamp, _, _ := strings.Cut(entry.ID, "-")
		millis, _ := strconv.ParseInt(timestamp, 10, 64)
		record, err := decode(queue, field("id"), field("record"))
		found = append(found, backend.DeadRecord{Record: record, Key: entry.ID, Reason: field("reason"), DiedAt: time.UnixMilli(millis), Err: err})
	}
	return found, describe("list dead tasks", err)
}

func (s *store) Discard(ctx context.Context, queue string, keys []string) error {
	if keys = slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !streamID.MatchString(key) }); len(keys) == 0 {
		return nil
	}
	return describe("discard tasks", s.client.XDel(ctx, s.key(queue, "dead"), keys...).Err())
}
