package kafkawheel

import (
	"cmp"
	"context"
	"slices"
	"time"
)

// load fetches payloads: those that are due first, and then those that soon are.
func (p *partition) load(ctx context.Context) error {
	for {
		x, wanted := p.wantedBodies()
		if len(wanted) == 0 {
			select {
			case <-p.wakeLoader:
				continue
			case <-ctx.Done():
				return nil
			}
		}
		slices.SortFunc(wanted, func(a, b ref) int { return cmp.Compare(a.offset, b.offset) })
		for from := int64(0); len(wanted) > 0; {
			from = max(from, wanted[0].offset)
			// The broker sends one whole batch however little is asked for.
			size := min(pageBytes, 1+4096*int64(countBelow(wanted, from+1000)-1))
			fetched, err := p.consumer.cluster.fetch(ctx, p.topic, p.number, from, size, time.Second)
			if err != nil {
				return err
			}
			if from, wanted, err = p.takeBodies(x, fetched, wanted); err != nil {
				return err
			}
		}
	}
}

func countBelow(sorted []ref, offset int64) int {
	n, _ := slices.BinarySearchFunc(sorted, offset, func(r ref, offset int64) int { return cmp.Compare(r.offset, offset) })
	return n
}

// wantedBodies also passes on the missing tasks that are so no longer.
func (p *partition) wantedBodies() (*index, []ref) {
	const upcomingAtOnce = 256 // so that a task which is due waits for few
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.serving {
		return p.index, nil
	}
	p.missing = slices.DeleteFunc(p.missing, func(r ref) bool {
		if p.holds(r) && p.hasBody(r) {
			p.ready = append(p.ready, r)
			p.consumer.wake.send()
			return true
		}
		return !p.holds(r)
	})
	p.wakeFirer.send()
	if len(p.missing) > 0 && (p.bodyBytes < 2*p.budget || len(p.ready) == 0) {
		return p.index, slices.Clone(p.missing)
	}
	var wanted []ref
	for ; len(p.upcoming) > 0 && len(wanted) < upcomingAtOnce; p.upcoming = p.upcoming[1:] {
		// One that is due by now will be found missing, or has been claimed.
		if r := p.upcoming[0]; p.holds(r) && !p.hasBody(r) && p.dueOf(r).After(time.Now()) {
			if p.bodyBytes >= p.budget {
				break
			}
			wanted = append(wanted, r)
		}
	}
	return p.index, wanted
}

// takeBodies keeps the wanted messages of a page, and returns those that are
// after it, or none if there is no more room.
func (p *partition) takeBodies(x *index, fetched page, wanted []ref) (next int64, left []ref, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.index != x {
		return 0, nil, nil
	}
	// A message that the log no longer has was finished or written again.
	passOver := func(below int64) {
		for ; len(wanted) > 0 && wanted[0].offset < below; wanted = wanted[1:] {
			if p.holds(wanted[0]) {
				p.timers.Park(wanted[0].timer)
				p.timers.Value(wanted[0].timer).offset = 0
			}
		}
	}
	next, err = fetched.each(func(offset int64, m message) {
		if passOver(offset); len(wanted) > 0 && wanted[0].offset == offset {
			if p.holds(wanted[0]) && !p.hasBody(wanted[0]) {
				p.keepBody(offset, m)
			}
			wanted = wanted[1:]
		}
	})
	if passOver(next); p.bodyBytes >= 2*p.budget {
		wanted = nil
	}
	return next, wanted, err
}
