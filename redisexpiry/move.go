package redisexpiry

import (
	"context"

	"github.com/tarry-go/tarry/backend"
)

// Remove implements backend.Remover.
func (s *store) Remove(ctx context.Context, queue string, tasks []backend.Stored) []error {
	args := make([]any, 0, 2*len(tasks))
	for _, t := range tasks {
		args = append(args, t.ID, encode(t.Record))
	}
	changed, err := s.write(ctx, removeScript, queue, args...).Int64Slice()
	if err != nil {
		return backend.FailAll(len(tasks), describe("remove tasks", err))
	}
	errs := make([]error, len(tasks))
	for _, i := range changed {
		errs[i] = backend.ErrNotFound
	}
	return errs
}

// PutDead implements backend.DeadWriter.
func (s *store) PutDead(ctx context.Context, queue string, tasks []backend.DeadRecord) error {
	args := make([]any, 0, 4*len(tasks))
	for _, t := range tasks {
		args = append(args, t.ID, t.Reason, encode(t.Record), t.DiedAt.UnixMilli())
	}
	return describe("store dead tasks", s.write(ctx, putDeadScript, queue, args...).Err())
}
