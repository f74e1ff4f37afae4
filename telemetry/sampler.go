package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/internal/retry"
)

const (
	// allQueues has the sample of the listing of queues. No queue has that name.
	allQueues = "*"
	// The rest after a round is restFactor times its length. But it is at most restGrowth
	// times the last, or a stall of a minute would freeze the gauges for over an hour.
	restFactor, restGrowth = 99, 4

	pingTimeout = 5 * time.Second
	// countTimeout is generous, since a ping that fails ends a count sooner.
	countTimeout = 5 * time.Minute
)

// A sample is what is known of a queue. One that has failed has only a time.
type sample struct {
	ok     bool
	at     time.Time // of the last success, or else of the first try
	counts *tarry.QueueCounts
	paused *bool
}

// samples are by queue. They do not change once they are published.
type samples map[string]sample

// failed returns the samples as they are if the next ones fail.
func (all samples) failed() samples {
	next := make(samples, len(all))
	for queue, s := range all {
		next[queue] = sample{at: s.at}
	}
	return next
}

// A sampler counts queues in rounds, which may be far apart. It pings the server
// meanwhile, so that an outage withdraws the numbers without waiting for the next round.
type sampler struct {
	scheduler tarry.Scheduler
	interval  time.Duration
	published atomic.Pointer[samples]

	nextRound time.Time
	rest      time.Duration // before it
	succeeded bool          // the last round counted every queue
}

func newSampler(scheduler tarry.Scheduler, interval time.Duration, queues []string) (*sampler, error) {
	// With a context that has ended, Count checks its arguments and asks no server.
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	first := samples{}
	for _, queue := range queues {
		if _, err := tarry.Count(ended, scheduler, queue); !errors.Is(err, context.Canceled) {
			return nil, err
		}
		first[cmp.Or(queue, "default")] = sample{at: time.Now()}
	}
	if len(queues) == 0 {
		if _, err := tarry.Queues(ended, scheduler); !errors.Is(err, context.Canceled) {
			return nil, err
		}
		first[allQueues] = sample{at: time.Now()}
	}
	s := &sampler{scheduler: scheduler, interval: interval, rest: interval}
	s.publish(first)
	return s, nil
}

func (s *sampler) latest() samples     { return *s.published.Load() }
func (s *sampler) publish(all samples) { s.published.Store(&all) }

func (s *sampler) run(ctx context.Context) {
	for {
		err := s.ping(ctx)
		if err == nil {
			err = s.countWhileReachable(ctx)
		}
		s.publish(s.latest().failed())
		if s.succeeded { // its numbers are gone, so the next round does not wait
			s.nextRound = time.Time{}
		}
		report(ctx, err)
		if retry.Sleep(ctx, s.interval) != nil {
			return
		}
	}
}

func (s *sampler) ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	if err := tarry.Ping(ctx, s.scheduler); !errors.Is(err, tarry.ErrUnsupported) {
		return err
	}
	return nil
}

func (s *sampler) countWhileReachable(ctx context.Context) (err error) {
	var counting sync.WaitGroup
	defer counting.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	counting.Go(func() {
		for retry.Sleep(ctx, time.Until(s.nextRound)) == nil {
			began := time.Now()
			countErr, pausedErr := s.round(ctx)
			s.rest = max(s.interval, min(restFactor*time.Since(began), restGrowth*s.rest))
			s.nextRound, s.succeeded = time.Now().Add(s.rest), countErr == nil
			report(ctx, countErr)
			report(ctx, pausedErr)
		}
	})
	for err == nil {
		if err = retry.Sleep(ctx, s.interval); err == nil {
			err = s.ping(ctx)
		}
	}
	return err
}

// round returns the first error that cost it counts, and the first that cost it only a pause.
func (s *sampler) round(ctx context.Context) (err, pausedErr error) {
	next := s.latest().failed()
	if _, lists := next[allQueues]; lists {
		next, err = s.list(ctx, next)
	}
	for queue := range next {
		if queue == allQueues {
			continue
		}
		if fresh, queueErr := s.count(ctx, queue); fresh.ok {
			next[queue], pausedErr = fresh, cmp.Or(pausedErr, queueErr)
		} else {
			err = cmp.Or(err, queueErr)
		}
	}
	s.publish(next)
	return err, pausedErr
}

// list returns the queues to count. Those that were known stay if the listing fails.
func (s *sampler) list(ctx context.Context, known samples) (samples, error) {
	ctx, cancel := context.WithTimeout(ctx, countTimeout)
	defer cancel()
	next, began := known, time.Now()
	queues, err := tarry.Queues(ctx, s.scheduler)
	if err == nil {
		next = samples{allQueues: {ok: true, at: began}}
	}
	for _, queue := range queues {
		next[queue] = sample{at: cmp.Or(known[queue].at, began)}
	}
	return next, err
}

// count returns a good sample along with the error, if only the pause cannot be read.
func (s *sampler) count(ctx context.Context, queue string) (sample, error) {
	ctx, cancel := context.WithTimeout(ctx, countTimeout)
	defer cancel()
	began := time.Now()
	counts, err := tarry.Count(ctx, s.scheduler, queue)
	if err != nil && !errors.Is(err, tarry.ErrNotFound) { // a broker's answer for a queue that is yet to be used
		return sample{}, err
	}
	fresh := sample{ok: true, at: began, counts: &counts}
	switch paused, err := tarry.Paused(ctx, s.scheduler, queue); {
	case err == nil:
		fresh.paused = &paused
	case !errors.Is(err, tarry.ErrUnsupported) && !errors.Is(err, tarry.ErrNotFound):
		return fresh, err
	}
	return fresh, nil
}

func report(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		otel.Handle(fmt.Errorf("tarry: telemetry: sample queues: %w", err))
	}
}
