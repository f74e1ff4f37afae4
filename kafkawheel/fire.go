package kafkawheel

import (
	"container/heap"
	"context"
	"sync"
	"time"

	"github.com/tarry-go/tarry/internal/clock"
)

// maxReady bounds the due tasks that are taken out of one partition's wheel.
const maxReady = 4096

// fire makes tasks ready as they fall due. It first asks for the log's end and waits
// until that has been read. A Cancel that returned before the due time is below that
// end, and so is never missed.
func (p *partition) fire(ctx context.Context) error {
	timer := clock.NewTimer(p.wakeFirer.Send)
	defer timer.Stop()
	var overlapping sync.WaitGroup
	defer overlapping.Wait()
	for {
		r, wakeAt := p.nextRound()
		switch {
		case r == nil:
		case r.overlaps:
			overlapping.Go(func() {
				defer p.wakeFirer.Send()
				_ = p.markReady(r, p.catchUp(ctx, nil)) // the next round does not overlap, and will meet the fault
			})
		default:
			if err := p.markReady(r, p.catchUp(ctx, nil)); err != nil {
				return err
			}
			continue
		}
		if !wakeAt.IsZero() {
			timer.Set(wakeAt)
		}
		select {
		case <-p.wakeFirer:
		case <-ctx.Done():
			return nil
		}
	}
}

// A round is one catchUp, for the tasks that were due as it began.
type round struct {
	began    time.Time
	index    *index // p.index, as it was then
	asked    int    // p.catchUpsAsked, likewise
	due      []ref
	overlaps bool // the next round need not wait for it
}

// nextRound returns the round that is called for, if any, and when to look again, if ever.
func (p *partition) nextRound() (_ *round, wakeAt time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.serving {
		return nil, time.Time{}
	}
	r := &round{began: time.Now(), index: p.index, asked: p.catchUpsAsked}
	behind := p.needsCatchUp()
	if !behind {
		r.due = p.popDue(r.began)
	}
	if next, set := p.timers.Next(); set && !behind && p.roomForDue() > 0 {
		wakeAt = next
	}
	if !behind && len(r.due) == 0 {
		return nil, wakeAt
	}
	wakeAt, r.overlaps = p.pace.Begin(r.began, wakeAt)
	return r, wakeAt
}

// roomForDue is how many more tasks may be taken out of the wheel. The caller holds p.mu.
func (p *partition) roomForDue() int { return maxReady - len(p.ready) - len(p.missing) - p.inRounds }

// popDue takes the due tasks out of the wheel. A timer that only marks the horizon is
// set again for the due time, and its payload is asked for. The caller holds p.mu.
func (p *partition) popDue(now time.Time) (due []ref) {
	for range p.roomForDue() {
		timer := p.timers.Pop(now)
		if timer == 0 {
			break
		}
		r := p.refOf(timer)
		if at := p.dueOf(r); at.After(now) {
			p.timers.Set(timer, at)
			if !p.bodies.has(r) {
				heap.Push(&p.upcoming, p.withDue(r))
				p.wakeLoader.Send()
			}
		} else {
			due = append(due, r)
		}
	}
	p.inRounds += len(due)
	return due
}

// catchUp waits until the log has been read to its present end, or abort is closed.
func (p *partition) catchUp(ctx context.Context, abort <-chan struct{}) error {
	end, err := p.consumer.cluster.logEnd(ctx, p.topic, p.number)
	for err == nil {
		p.mu.Lock()
		position, advanced := p.position, p.advanced
		p.mu.Unlock()
		if max(position, 0) >= end {
			return nil
		}
		select {
		case <-advanced:
		case <-abort:
			return nil
		case <-time.After(longPoll): // the log may have been cut short since
			var again int64
			if again, err = p.consumer.cluster.logEnd(ctx, p.topic, p.number); err == nil {
				end = min(end, again)
			}
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

// markReady passes on a round's tasks, or puts them back in the wheel if it failed with
// err, which it returns.
func (p *partition) markReady(ended *round, err error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pace.End(time.Since(ended.began), err)
	p.inRounds -= len(ended.due)
	if p.index != ended.index {
		return err
	}
	if err == nil && p.catchUpsDone < ended.asked {
		p.catchUpsDone = ended.asked
		p.wakeCleaner.Send()
	}
	for _, r := range ended.due {
		switch {
		case !p.isCurrent(r):
		case err != nil:
			p.requeue(r)
		case p.bodies.pin(r):
			p.ready = append(p.ready, r)
		default:
			p.missing = append(p.missing, r)
			p.wakeLoader.Send()
		}
	}
	p.consumer.wake.Send()
	return err
}
