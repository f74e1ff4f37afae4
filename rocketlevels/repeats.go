package rocketlevels

import (
	"math"
	"time"
)

// A memory holds the hops that a worker has lately seen. It is safe to drop a repeat
// of one: the first is finished, holds back its own offset, or has a safety copy.
type memory struct {
	recent, older map[sighting]struct{}
	since         time.Time
}

type sighting struct {
	identity  uint64
	turn, hop uint32
}

// recognises notes e. Copies that have taken different levels since they forked
// have different hop numbers, and so the last hop is known by none.
func (m *memory) recognises(e *entry, now time.Time) bool {
	const generationSize, generationAge = 128 << 10, 5 * time.Minute
	key := sighting{e.Identity, e.Turn, e.Hop}
	if e.final {
		key.hop = math.MaxUint32
	}
	e.sighting = key
	_, recent := m.recent[key]
	if _, older := m.older[key]; recent || older {
		return true
	}
	if m.recent == nil || len(m.recent) >= generationSize || now.Sub(m.since) > generationAge {
		m.older, m.recent, m.since = m.recent, map[sighting]struct{}{}, now
	}
	m.recent[key] = struct{}{}
	return false
}

func (m *memory) forget(key sighting) {
	delete(m.recent, key)
	delete(m.older, key)
}
