package kafkawheel

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/tarry-go/tarry/internal/overlap"
	"github.com/tarry-go/tarry/internal/wake"
)

const (
	pageBytes = 1 << 20
	longPoll  = 5 * time.Second
	// bodyBudget bounds the payloads that a worker keeps ahead of their time.
	bodyBudget = 64 << 20
)

var errMustReplay = errors.New("the log must be read again from its start")

// A partition is this worker's state for one partition of a queue's topic, which it
// serves or still runs tasks of. It has four goroutines: follow reads the log, fire
// finds the tasks that are due, load fetches payloads, and clean writes tombstones.
//
// A task first waits in the wheel until it is within the horizon. It is then put in
// upcoming, to have its payload loaded, and waits in the wheel again until it is due.
// Once the log has been read to its end, the task goes to ready, by way of missing if
// its payload is not in memory. Fetch moves it from ready to claims.
type partition struct {
	consumer *consumer
	topic    topic
	number   int
	stop     func()

	wakeFirer, wakeLoader, wakeCleaner wake.Signal

	// writing holds a value during a write, which keeps decisions in the order that
	// their messages reach the log.
	writing chan struct{}

	mu sync.Mutex
	*index
	position      int64            // the next offset to read
	advanced      chan struct{}    // closed, and replaced, when position may have changed
	caughtUpAt    time.Time        // when position was last at the end of the log
	ready         []ref            // due, with their payloads in memory
	missing       []ref            // due, and waiting for their payloads
	skipped       []ref            // due, but running on another worker
	claims        map[uint64]claim // by token
	running       map[taskKey]ref  // the claimed tasks, each with its latest message that has fallen due
	lost          chan struct{}    // closed, and replaced, when the claims are voided
	serving       bool
	returnedClaim bool // a claim has ended with nothing written, since claims were last declared

	pace     overlap.Pace // of fire's rounds
	inRounds int          // due tasks that wait for a round to end

	// catchUpsAsked goes up whenever another worker may have written to the log. fire
	// then reads to the log's end, and sets catchUpsDone to the count that it began with.
	// Nothing is claimed until they are equal.
	catchUpsAsked, catchUpsDone int
}

// startPartition starts the partition's goroutines. The caller holds c.mu.
func (c *consumer) startPartition(number int) *partition {
	p := &partition{
		consumer: c, topic: c.topic, number: number, index: newIndex(0), advanced: make(chan struct{}),
		wakeFirer: wake.NewSignal(), wakeLoader: wake.NewSignal(), wakeCleaner: wake.NewSignal(), writing: make(chan struct{}, 1),
	}
	p.reset()
	ctx, cancel := context.WithCancel(c.life)
	var running sync.WaitGroup
	for doing, work := range map[string]func(context.Context) error{
		"reading": p.follow, "firing": p.fire, "loading": p.load, "cleaning": p.clean,
	} {
		running.Go(func() { p.supervise(ctx, doing, work) })
	}
	p.stop = func() {
		cancel()
		running.Wait()
		p.reset()
	}
	return p
}

// supervise restarts work whenever it fails. Each goroutine has an outage of its own, so
// that one that keeps failing hides no other's error.
func (p *partition) supervise(ctx context.Context, doing string, work func(context.Context) error) {
	p.consumer.outageWhile("fetching").Retry(ctx, func() error { return describe(fmt.Sprintf("%s partition %d", doing, p.number), work(ctx)) })
}

// reset forgets everything that has been read.
func (p *partition) reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.voidClaims()
	runningElsewhere := p.runningElsewhere
	p.index, p.position = newIndex(bodyBudget/p.topic.partitions), kafka.FirstOffset
	p.runningElsewhere, p.missing, p.ready, p.skipped = runningElsewhere, nil, nil, nil
}

// voidClaims is for when another worker may have had the partition. What it did
// there must be read before anything more is claimed. The caller holds p.mu.
func (p *partition) voidClaims() {
	if p.lost != nil {
		close(p.lost)
	}
	for token, c := range p.claims {
		p.requeue(c.ref)
		p.closeClaim(token)
		p.returnedClaim = true
	}
	p.claims, p.running, p.lost = map[uint64]claim{}, map[taskKey]ref{}, make(chan struct{})
	p.catchUpsAsked++
	p.wakeFirer.Send()
}

// needsCatchUp reports whether the log must be read to its end before anything is
// claimed. The caller holds p.mu.
func (p *partition) needsCatchUp() bool { return p.catchUpsAsked != p.catchUpsDone }

// requeue puts a task back in the wheel, unless r is stale. The caller holds p.mu.
func (p *partition) requeue(r ref) {
	if p.isCurrent(r) {
		p.timers.Set(r.timer, p.dueOf(r))
		p.wakeFirer.Send()
	}
}

// follow reads the log into the index. It never pauses for a backlog of tasks, since the
// cancels behind them would wait too.
func (p *partition) follow(ctx context.Context) error {
	c := p.consumer.cluster
	// While it could not be read, another log may have taken this one's place.
	err := c.wire.Confirm(ctx, p.topic.Topic)
	for err == nil {
		p.mu.Lock()
		position := p.position
		p.mu.Unlock()
		var fetched page
		if fetched, err = c.fetch(ctx, p.topic, p.number, position, pageBytes, longPoll); err == nil {
			err = p.applyPage(fetched)
		}
	}
	if errors.Is(err, kafka.OffsetOutOfRange) || errors.Is(err, errMustReplay) || wasDeleted(err) {
		p.reset()
	}
	return err
}

func (p *partition) applyPage(fetched page) (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now().Round(0)
	// After so long, tombstones for what is in the index may have been compacted.
	if p.position > 0 && now.Sub(p.caughtUpAt) > max(p.topic.tombstoneLife, time.Minute) {
		return errMustReplay
	}
	if p.position <= 0 {
		p.caughtUpAt = now
	}
	alarm, wasSet := p.timers.Next()
	wasPaused := p.queuePaused
	p.position, err = fetched.each(func(offset int64, m message) { p.apply(offset, m, now) })
	if p.position >= fetched.End {
		p.caughtUpAt = now
	}
	if next, set := p.timers.Next(); set && (!wasSet || next.Before(alarm)) {
		p.wakeFirer.Send()
	}
	if wasPaused && !p.queuePaused {
		p.consumer.wake.Send()
	}
	if len(p.losers)+len(p.cancels) > 0 && !p.needsCatchUp() {
		p.wakeCleaner.Send()
	}
	if len(p.upcoming)+len(p.missing) > 0 {
		p.wakeLoader.Send()
	}
	close(p.advanced)
	p.advanced = make(chan struct{})
	return err
}
