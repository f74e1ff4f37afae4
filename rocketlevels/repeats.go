package rocketlevels

import (
	"math"
	"time"
)

// A generation of a repeatFilter takes no more keys once it has this size or this age.
const generationSize, generationAge = 128 << 10, 5 * time.Minute

// A repeatFilter is the set of hops that a worker has lately pulled. It is safe to drop
// a repeat of one: the first is finished, holds back its own offset, or has a safety copy.
//
// To bound its memory it keeps two generations of keys, and forgets the older one
// whenever it begins a new one.
type repeatFilter struct {
	recent, older map[hopKey]struct{}
	since         time.Time // when recent was begun
}

// A hopKey is what two pulled tasks have in common if one repeats the other.
type hopKey struct {
	identity, rival uint64
	requeues, hop   uint32
}

// hopKeyOf gives every last hop the same number. Duplicates of a task may have taken
// different levels, and so reach their last hop with different counts.
func hopKeyOf(e *entry) hopKey {
	key := hopKey{e.Identity, e.stamp.Rival(), e.Requeues, e.Hop}
	if e.lastHop {
		key.hop = math.MaxUint32
	}
	return key
}

func (f *repeatFilter) has(key hopKey) bool {
	_, recent := f.recent[key]
	_, older := f.older[key]
	return recent || older
}

// add is for a key that the filter does not have.
func (f *repeatFilter) add(key hopKey, now time.Time) {
	if f.recent == nil || len(f.recent) >= generationSize || now.Sub(f.since) > generationAge {
		f.older, f.recent, f.since = f.recent, map[hopKey]struct{}{}, now
	}
	f.recent[key] = struct{}{}
}

func (f *repeatFilter) forget(key hopKey) {
	delete(f.recent, key)
	delete(f.older, key)
}
