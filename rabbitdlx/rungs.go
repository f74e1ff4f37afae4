package rabbitdlx

import (
	"time"

	"github.com/tarry-go/tarry/internal/ladder"
)

// A rung is one of the fixed TTL queues, and a hop is one wait of a task in a rung.
//
// Each rung is half a second short of a round delay, so that such a delay takes one hop
// and still ends on the worker's timer. A rung's queue is named after its TTL, and is
// declared when it is first needed.
var rungs = func() ladder.Ladder {
	l := ladder.Ladder{Margin: 250 * time.Millisecond}
	add := func(unit time.Duration, counts ...int) {
		for _, n := range counts {
			l.Rungs = append(l.Rungs, time.Duration(n)*unit-500*time.Millisecond)
		}
	}
	add(time.Second, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 30, 45)
	add(time.Minute, 1, 2, 3, 4, 5, 10, 15, 20, 30, 45)
	add(time.Hour, 1, 2, 3, 4, 6, 8, 12)
	add(24*time.Hour, 1, 2, 3, 7, 14, 30, 90, 365)
	return l
}()

// Tasks that enter a rung together leave it together, at a few thousand a second. So a
// crowd aims further ahead of its due times, where the rungs are a second apart.
const (
	crowd       = 256
	crowdMargin = time.Second
	evenRungs   = 20 * time.Second
)

// maxHold is the longest that a worker holds a task. It spans the gap between those rungs,
// since another hop would cost the broker as much as the first.
const maxHold = crowdMargin + time.Second

// nextRung returns the TTL of a task's next hop, or false if it goes straight to its queue.
// among is how many are published with it.
func nextRung(remaining time.Duration, among int) (ttl time.Duration, ok bool) {
	rung, ok := rungs.Next(remaining)
	if ok && among >= crowd && remaining < evenRungs {
		rung, _ = rungs.Next(max(remaining-crowdMargin+rungs.Margin, rungs.Hold()))
	}
	return rungs.Rungs[rung], ok
}
