package engine

import (
	"context"
	"sync"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/batch"
)

// shards holds the puts that wait, in a queue for each of the backend's shards.
type shards struct {
	sharder backend.Sharder // nil if there is only one
	flush   func(reqs []putRequest, makeWay func())

	mu     sync.Mutex
	queues map[string]*batch.Queue[putRequest]
}

func (s *shards) init(b backend.Backend, flush func([]putRequest, func())) {
	s.sharder, _ = backend.Optional[backend.Sharder](b)
	s.flush, s.queues = flush, map[string]*batch.Queue[putRequest]{}
}

func (s *shards) of(ctx context.Context, queue, id string) *batch.Queue[putRequest] {
	var name string
	if s.sharder != nil {
		name = s.sharder.Shard(ctx, queue, id)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.queues[name] == nil {
		s.queues[name] = batch.NewOverlapping(cutPuts, s.flush)
	}
	return s.queues[name]
}

// wait blocks until every put has been flushed. No call may run beside it.
func (s *shards) wait() {
	for _, q := range s.queues {
		q.Wait()
	}
}
