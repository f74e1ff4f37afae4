package rabbitdlx

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/inbox"
	"github.com/tarry-go/tarry/internal/journal"
	"github.com/tarry-go/tarry/internal/outage"
)

// closeWait is how long Close waits for messages that are being published again, as hops
// or because they were not fetched.
const closeWait = 3 * time.Second

// A consumer takes one queue's tasks for one worker. It has one session at a time, and
// opens the next when that is lost.
type consumer struct {
	*inbox.Inbox
	broker  *broker
	queue   string
	load    func() backend.Load
	journal *journal.Reader

	sessions uint64 // how many it has opened
	current  atomic.Pointer[session]
	stop     context.CancelFunc
	running  sync.WaitGroup
}

func (b *broker) Consume(ctx context.Context, queue string) (backend.Consumer, error) {
	c := &consumer{Inbox: inbox.New(), broker: b, queue: queue, load: backend.LoadOf(ctx), journal: b.journal.NewReader(ctx, queue)}
	ctx, c.stop = context.WithCancel(ctx)
	var s *session
	var err error
	if b.config.Journal {
		err = c.journal.Load(ctx)
	}
	if err == nil {
		s, err = c.connect(ctx, nil)
	}
	if err != nil {
		c.stop()
		c.journal.Close()
		return nil, err
	}
	b.unparking.Do(func() { b.background.Go(func() { newUnparker(b).run(b.life) }) })
	c.running.Go(func() { c.run(ctx, s) })
	return c, nil
}

// run reconnects by itself, because hops must go on while nothing fetches. Its errors
// come out of Fetch, and so it is the engine that logs them.
func (c *consumer) run(ctx context.Context, s *session) {
	var failures outage.Tracker
	for {
		began := time.Now()
		err := s.serve(ctx)
		if ctx.Err() != nil {
			return
		}
		if time.Since(began) > time.Second { // a shorter session is part of the same outage
			failures.End()
		}
		s.close()
		for last := s; err != nil; s, err = c.connect(ctx, last) {
			c.Report(describe("consume", err))
			failures.Pause(ctx, err)
			if ctx.Err() != nil {
				return
			}
		}
	}
}

func (c *consumer) Settle(ctx context.Context, outcomes []backend.Outcome) []error {
	return c.current.Load().settle(ctx, outcomes)
}

func (c *consumer) Close() error {
	c.stop()
	c.journal.Close() // so that the last hops go on unchecked
	defer time.AfterFunc(closeWait, func() { c.current.Load().close() }).Stop()
	c.running.Wait()
	c.current.Load().finish()
	c.current.Load().close()
	return nil
}
