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
	"github.com/tarry-go/tarry/internal/retry"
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
	counts, err := s.read(ctx, statsScript, queue, now.UnixMicro()).Int64Slice()
	if err != nil {
		return backend.Stats{}, describe("count tasks", err)
	}
	stats := backend.Stats{Pending: int(counts[0]), Overdue: int(counts[1]), Running: int(counts[2]), Dead: int(counts[3])}
	if stats.Overdue > 0 {
		stats.OldestOverdue = now.Sub(time.UnixMicro(counts[4]))
	}
	return stats, nil
}

// CountDue implements backend.DueCounter. Leases go by the server's clock, so Stats can be
// asked about any time.
func (s *store) CountDue(ctx context.Context, queue string, times []time.Time) (counts []int, _ error) {
	for _, by := range times {
		stats, err := s.Stats(ctx, queue, by)
		if err != nil {
			return nil, err
		}
		counts = append(counts, stats.Overdue)
	}
	return counts, nil
}

func (s *store) Get(ctx context.Context, queue, id string) (backend.Stored, error) {
	answer, err := s.read(ctx, getScript, queue, id).StringSlice()
	if errors.Is(err, redis.Nil) {
		return backend.Stored{}, backend.ErrNotFound
	} else if err != nil {
		return backend.Stored{}, describe("get a task", err)
	}
	return decodeStored(queue, id, answer[0], answer[1], answer[2]), nil
}

func (s *store) List(ctx context.Context, queue string, after backend.Cursor, limit int) ([]backend.Stored, error) {
	return s.list(ctx, queue, "pending", after, limit)
}

// ListRunning implements backend.RunningLister.
func (s *store) ListRunning(ctx context.Context, queue string, after backend.Cursor, limit int) ([]backend.Stored, error) {
	return s.list(ctx, queue, "running", after, limit)
}

func (s *store) list(ctx context.Context, queue, state string, after backend.Cursor, limit int) (found []backend.Stored, _ error) {
	answer, err := s.read(ctx, listScript, queue, state, scoreOf(after.At), after.ID, limit).StringSlice()
	for fields := range slices.Chunk(answer, 5) {
		task := decodeStored(queue, fields[0], fields[2], fields[3], fields[4])
		if task.Err != nil { // it still needs its place in the order
			score, _ := strconv.ParseInt(fields[1], 10, 64)
			task.At = time.UnixMicro(score)
		}
		found = append(found, task)
	}
	return found, describe("list tasks", err)
}

func decodeStored(queue, id, state, stored, lastError string) backend.Stored {
	record, err := decode(queue, id, stored)
	if state == "lapsed" && err == nil {
		record.Attempt++ // as it will be once a worker has taken it back
	}
	return backend.Stored{Record: record, Running: state == "running", LastError: lastError, Err: err}
}

func (s *store) ListDead(ctx context.Context, queue, after string, limit int) (found []backend.DeadRecord, _ error) {
	after = cmp.Or(after, "0-0")
	if !streamID.MatchString(after) {
		return nil, fmt.Errorf("%w After: it did not come from ListDead", backend.ErrInvalid)
	}
	entries, err := retry.Abandonable(ctx, func() ([]redis.XMessage, error) { return s.readDead(ctx, queue, after, limit) })
	for _, entry := range entries {
		field := func(name string) string {
			value, _ := entry.Values[name].(string)
			return value
		}
		timestamp, _, _ := strings.Cut(entry.ID, "-")
		millis, _ := strconv.ParseInt(cmp.Or(field("died"), timestamp), 10, 64)
		record, err := decode(queue, field("id"), field("record"))
		found = append(found, backend.DeadRecord{Record: record, Key: entry.ID, Reason: field("reason"), DiedAt: time.UnixMilli(millis), Err: err})
	}
	return found, describe("list dead tasks", err)
}

func (s *store) readDead(ctx context.Context, queue, after string, limit int) (_ []redis.XMessage, err error) {
	key, reader := s.key(queue, "dead"), s.client
	if s.cluster != nil && s.cluster.Options().ReadOnly { // it would ask a replica
		if reader, err = s.primaryOf(ctx, key); err != nil {
			return nil, err
		}
	}
	return reader.XRangeN(ctx, key, "("+after, "+", int64(limit)).Result()
}

func (s *store) Discard(ctx context.Context, queue string, keys []string) error {
	keys = slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !streamID.MatchString(key) })
	if len(keys) == 0 {
		return nil
	}
	return describe("discard tasks", retry.Abandon(ctx, func() error {
		return s.skipReplicas(func() error { return s.client.XDel(ctx, s.key(queue, "dead"), keys...).Err() })
	}))
}
