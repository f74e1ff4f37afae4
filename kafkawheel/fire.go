package kafkawheel

import (
	"container/heap"
	"context"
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
	for {
		p.mu.Lock()
		x, asked := p.index, p.catchUpsAsked
		behind := p.serving && p.needsCatchUp()
		var due []ref
		if p.serving && !behind {
			due = p.popDue(time.Now())
		}
		next, set := p.timers.Next()
		idle := !p.serving || len(p.ready)+len(p.missing) >= maxReady
		p.mu.Unlock()

		if behind || len(due) > 0 {
			err := p.catchUp(ctx, nil)
			p.markReady(x, asked, due, err)
			if err != nil {
				return err
			}
			continue
		}
		if set && !idle {
			timer.Set(next)
		}
		select {
		case <-p.wakeFirer:
		case <-ctx.Done():
			return nil
		}
	}
}

// popDue takes the due tasks out of the wheel. A timer that only marks the horizon is
// set again for the due time, and its payload is asked for. The caller holds p.mu.
func (p *partition) popDue(now time.Time) (due []ref) {
	for range maxReady - len(p.ready) - len(p.missing) {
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

// markReady passes on the tasks that were due before a catchUp, or puts them back in the
// wheel if that failed with err. x and asked are p.index and p.catchUpsAsked as they
// were before it.
func (p *partition) markReady(x *index, asked int, due []ref, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.index != x {
		return
	}
	if err == nil && p.catchUpsDone != asked {
		p.catchUpsDone = asked
		p.wakeCleaner.Send()
	}
	for _, r := range due {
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
}
