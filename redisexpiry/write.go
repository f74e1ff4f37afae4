package redisexpiry

import (
	"context"
	"slices"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/batch"
)

func (s *store) Put(ctx context.Context, records []backend.Record) []error {
	type script struct {
		queue string
		keep  bool
	}
	return batch.Split(records,
		func(r backend.Record) script { return script{r.Queue, r.IfExists == backend.Keep} },
		func(of script, group []backend.Record) []error { return s.put(ctx, of.queue, of.keep, group) },
	)
}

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
	args := append(make([]any, 0, 1+3*len(records)), keep)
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
	was, err := s.write(ctx, cancelScript, queue, id).Text()
	switch {
	case err != nil:
		return describe("cancel a task", err)
	case was == "running":
		return backend.ErrRunning
	case was == "absent":
		return backend.ErrNotFound
	}
	return nil
}
