package conformance

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/tarry-go/tarry/backend"
)

var errCutOff = errors.New("conformance: the worker is cut off from its server")

// faults stands between one worker and the backend under test.
type faults struct {
	backend.Backend
	borrowed bool // its owner closes the backend

	cutOff   atomic.Bool // a worker's calls fail
	dead     atomic.Bool // its outcomes vanish, as if it had been killed
	refusals atomic.Int64
	deaths   idSet // the tasks whose deaths the backend has acknowledged
}

func (f *faults) Consume(ctx context.Context, queue string) (backend.Consumer, error) {
	if err := f.refuse(); err != nil {
		return nil, err
	}
	c, err := f.Backend.Consume(ctx, queue)
	if err != nil {
		return nil, err
	}
	return faultyConsumer{Consumer: c, faults: f}, nil
}

func (f *faults) Unwrap() backend.Backend { return f.Backend }

func (f *faults) Close() error {
	if f.borrowed {
		return nil
	}
	return f.Backend.Close()
}

func (f *faults) refuse() error {
	if !f.cutOff.Load() {
		return nil
	}
	f.refusals.Add(1)
	return errCutOff
}

type faultyConsumer struct {
	backend.Consumer
	faults *faults
}

func (c faultyConsumer) Fetch(ctx context.Context, limit int) ([]backend.Claim, error) {
	if err := c.faults.refuse(); err != nil {
		return nil, err
	}
	return c.Consumer.Fetch(ctx, limit)
}

func (c faultyConsumer) Settle(ctx context.Context, outcomes []backend.Outcome) []error {
	if err := c.faults.refuse(); err != nil || c.faults.dead.Load() {
		return backend.FailAll(len(outcomes), err)
	}
	errs := c.Consumer.Settle(ctx, outcomes)
	for i, o := range outcomes {
		if o.Action == backend.Dead && (len(errs) == 0 || i < len(errs) && errs[i] == nil) {
			c.faults.deaths.add(o.ID)
		}
	}
	return errs
}

type idSet struct {
	ids  sync.Map
	size atomic.Int64
}

func (s *idSet) add(id string) {
	if _, known := s.ids.LoadOrStore(id, true); !known {
		s.size.Add(1)
	}
}

func (s *idSet) count() int { return int(s.size.Load()) }
