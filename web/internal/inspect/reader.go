// Package inspect reads what the dashboard and the metrics show, through tarry's public
// functions, and once for all viewers.
package inspect

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/web/internal/cache"
)

const (
	pingTimeout = 5 * time.Second
	// restFactor keeps a read to a tenth of the time. Pings have no rest, since a slow one often
	// comes just before an outage.
	restFactor = 9
	// countsAtOnce hides a distant server's latency, and leaves connections for workers.
	countsAtOnce = 3
)

// A Reader has a cache for each thing that is shown. Those keyed by a string are by queue.
type Reader struct {
	Status  *cache.Cache[string, Status]
	Due     *cache.Cache[string, Due]
	Reasons *cache.Cache[string, Reasons]
	Pages   *cache.Cache[Query, Page]

	scheduler    tarry.Scheduler
	overview     *cache.Cache[struct{}, []Status]
	ping         *cache.Cache[struct{}, struct{}]
	reads, pings *cache.Group
}

// NewReader returns a Reader, which must be closed.
func NewReader(s tarry.Scheduler) *Reader {
	r := &Reader{scheduler: s, reads: cache.NewGroup(restFactor), pings: cache.NewGroup(0)}
	r.Status = cache.New(r.reads, func(ctx context.Context, queue string) (Status, error) {
		status := ReadStatus(ctx, s, queue)
		return status, status.Err
	})
	r.Due, r.Reasons, r.Pages = cache.New(r.reads, r.readDue), cache.New(r.reads, r.readReasons), cache.New(r.reads, r.readPage)
	r.overview = cache.New(r.reads, func(ctx context.Context, _ struct{}) ([]Status, error) { return ReadOverview(ctx, s) })
	r.ping = cache.New(r.pings, r.readPing)
	return r
}

// Changed has everything read again, so that an operator sees what an action did.
func (r *Reader) Changed() { r.reads.Expire() }

// Close ends the reads under way.
func (r *Reader) Close() {
	r.pings.Close()
	r.reads.Close()
}

// Ping has an error while the server does not answer.
func (r *Reader) Ping(ctx context.Context) cache.Result[struct{}] { return r.ping.Get(ctx, struct{}{}) }

func (r *Reader) readPing(ctx context.Context, none struct{}) (struct{}, error) {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	err := tarry.Ping(ctx, r.scheduler)
	if err == nil || errors.Is(err, tarry.ErrUnsupported) {
		return none, nil
	}
	r.reads.Expire() // or one that hangs on a dead connection would outlast the outage
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("no answer in %v: %w", pingTimeout, err)
	}
	return none, err
}

// Overview is ReadOverview, cached.
func (r *Reader) Overview(ctx context.Context) cache.Result[[]Status] {
	return r.overview.Get(ctx, struct{}{})
}

// A Status is what is known of a queue.
type Status struct {
	Queue  string
	Counts *tarry.QueueCounts // nil if Err is set
	Paused *bool              // nil if it is unknown
	Err    error
}

// ReadStatus asks the server. A pause that cannot be read does not cost it the counts.
func ReadStatus(ctx context.Context, s tarry.Scheduler, queue string) Status {
	counts, err := tarry.Count(ctx, s, queue)
	if err != nil && !errors.Is(err, tarry.ErrNotFound) { // a broker's answer for a queue that is yet to be used
		return Status{Queue: queue, Err: err}
	}
	status := Status{Queue: queue, Counts: &counts}
	if paused, err := tarry.Paused(ctx, s, queue); err == nil {
		status.Paused = &paused
	}
	return status
}

// ReadOverview returns the status of every queue. If the backend cannot name some, the
// others come with an error.
func ReadOverview(ctx context.Context, s tarry.Scheduler) ([]Status, error) {
	queues, err := tarry.Queues(ctx, s)
	all := make([]Status, len(queues))
	var counting errgroup.Group
	counting.SetLimit(countsAtOnce)
	for i, queue := range queues {
		counting.Go(func() error {
			all[i] = ReadStatus(ctx, s, queue)
			return nil
		})
	}
	return all, errors.Join(err, counting.Wait())
}
