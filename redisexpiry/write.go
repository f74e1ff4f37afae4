package redisexpiry

import (
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/batch"
)

func (s *store) Put(ctx context.Context, records []backend.Record) []error {
	type script struct {
		queue           string
		keep, overwrite bool
	}
	return batch.Split(records,
		func(r backend.Record) script {
			return script{r.Queue, r.IfExists == backend.Keep, r.Repeat != "" && !isDeclaration(r)}
		},
		func(of script, group []backend.Record) []error { return s.put(ctx, of.queue, of.keep, group) },
	)
}

// isDeclaration reports a series that leaves one with the same rule in its place.
func isDeclaration(r backend.Record) bool { return r.Repeat != "" && r.IfExists != backend.Replace }

// Shard is the address of a queue's primary, in a cluster.
func (s *store) Shard(ctx context.Context, queue, _ string) string {
	if s.cluster == nil {
		return ""
	}
	primary, err := s.primaryOf(ctx, queuePrefix(s.config.Namespace, queue))
	if err != nil {
		return "" // Put will meet the fault, and report it
	}
	return primary.Options().Addr
}

func (s *store) put(ctx context.Context, queue string, keep bool, records []backend.Record) []error {
	args := append(make([]any, 0, 2+3*len(records)), keep, slices.ContainsFunc(records, isDeclaration))
	for _, r := range records {
		args = append(args, r.ID, scoreOf(r.At), encode(r))
	}
	kept, err := s.write(ctx, putScript, queue, args...).Int64Slice()
	if err != nil {
		return backend.FailAll(len(records), describe("store tasks", err))
	}
	earliest := slices.MinFunc(records, func(a, b backend.Record) int { return a.At.Compare(b.At) })
	s.alarms.Set(queue, time.UnixMicro(scoreOf(earliest.At)))
	errs := make([]error, len(records))
	for _, i := range kept {
		errs[i] = backend.ErrExists
	}
	return errs
}

// encode leaves out the ID, which is the field's name already.
func encode(r backend.Record) []byte {
	r.ID = ""
	return backend.AppendRecord(nil, r)
}

func (s *store) Cancel(ctx context.Context, queue, id string) error {
	return unlessPending("cancel a task", s.write(ctx, cancelScript, queue, id))
}

// Reschedule implements backend.Rescheduler.
func (s *store) Reschedule(ctx context.Context, queue, id string, at time.Time) error {
	stored := binary.BigEndian.AppendUint64(nil, uint64(at.UnixNano()))
	err := unlessPending("reschedule a task", s.write(ctx, rescheduleScript, queue, id, scoreOf(at), stored))
	if err == nil {
		s.alarms.Set(queue, time.UnixMicro(scoreOf(at)))
	}
	return err
}

// unlessPending makes an error of the state in which a script has found its task.
func unlessPending(doing string, answer *redis.Cmd) error {
	switch was, err := answer.Text(); {
	case err != nil:
		return describe(doing, err)
	case was == "running":
		return backend.ErrRunning
	case was == "absent":
		return backend.ErrNotFound
	}
	return nil
}
