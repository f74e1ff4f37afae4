package kafkawheel

import (
	"cmp"
	"container/heap"
	"maps"
	"slices"
	"time"

	"github.com/tarry-go/tarry/internal/codec"
	"github.com/tarry-go/tarry/internal/wheel"
)

// horizon is how long before its due time a task's payload is fetched.
const horizon = 30 * time.Second

// supersededKept is how many of the most recently superseded versions an index
// remembers, at least.
const supersededKept = 1024

// An index is the state that replaying a partition's log gives: the pending tasks, each
// with a timer. It does no I/O, and is not safe for concurrent use.
//
// Each Schedule or Cancel writes a new version of an ID, and a retry writes the same
// version again. A version's rank is the offset of its first message. Of an ID's
// versions, the one with the highest rank wins, and the others are losers, but for a series'
// amendment.
type index struct {
	digester
	byID   map[digest]wheel.Handle
	timers wheel.Wheel[entry]

	// The keys that need tombstones. A winning cancel's tombstone must follow those of the
	// losers, or a replay would bring the losers back. The losers' go by rank, which is the value,
	// or a replay could take a new series for an amendment of one that had ended.
	losers  map[string]int64
	cancels map[string]struct{}

	// Each series' latest amendment, until that has been taken in.
	amendments map[wheel.Handle]entry
	// What each new series has replaced, until its tombstone. The series amends nothing older.
	barriers map[wheel.Handle]entry

	queuePaused bool

	// The messages that are claimed. The value is true once another version has won.
	claimed map[ref]bool

	// The messages that other workers run, by offset.
	runningElsewhere map[int64]bool

	// The versions that lost when they may have been running: the last few, and all that run
	// elsewhere. A retry of one can reach the log after the winner has gone, and must still
	// lose.
	superseded    map[uint64]supersession
	supersessions int

	bodies   bodyCache
	upcoming dueHeap // within the horizon, and perhaps without their bodies
}

// An entry is the winning version of an ID. It stays until its tombstone is read, so
// that a retry which crosses a cancel in the log still finds that it has lost.
type entry struct {
	version uint64
	rank    int64 // the offset of the version's first message, or of the last amendment that it took in
	offset  int64 // of its latest message, plus one, so that 0 means none
	due     int64 // Unix nanoseconds
}

// A supersession records that the message at offset has lost. serial counts them, so
// that the oldest can be forgotten.
type supersession struct {
	offset int64
	serial int
}

// A ref names one message of a task. It is stale once the task has another, or
// has ended.
type ref struct {
	timer  wheel.Handle
	offset int64
}

func newIndex(budget int) *index {
	return &index{
		digester: newDigester(), byID: map[digest]wheel.Handle{},
		losers: map[string]int64{}, cancels: map[string]struct{}{},
		amendments: map[wheel.Handle]entry{}, barriers: map[wheel.Handle]entry{},
		claimed: map[ref]bool{}, superseded: map[uint64]supersession{}, bodies: newBodyCache(budget),
	}
}

func (x *index) refOf(timer wheel.Handle) ref { return ref{timer, x.timers.Value(timer).offset - 1} }

// isCurrent reports whether r is still the latest message of a pending task.
func (x *index) isCurrent(r ref) bool { return x.refOf(r.timer) == r }

func (x *index) dueOf(r ref) time.Time { return time.Unix(0, x.timers.Value(r.timer).due) }

func (x *index) withDue(r ref) dueRef { return dueRef{r, x.timers.Value(r.timer).due} }

// apply takes in the next message of the log.
func (x *index) apply(offset int64, m message, now time.Time) {
	if string(m.key) == pauseKey {
		x.queuePaused = m.value != nil
		return
	}
	version, id, known := parseKey(m.key)
	name := x.digestOf(id, known)
	if m.value == nil {
		delete(x.losers, string(m.key))
		delete(x.cancels, string(m.key))
		x.erase(name, version, now)
		return
	}

	stored, err := codec.DecodeEntry(m.value)
	e := entry{version: version, rank: offset, offset: offset + 1}
	if err == nil && known {
		e.due = codec.PeekDue(stored.Record).UnixNano()
		if stored.Origin >= 0 {
			e.rank = min(stored.Origin, offset) // a greater one is from a topic that was deleted
		}
	}
	if _, superseded := x.superseded[version]; superseded {
		x.losers[string(m.key)] = e.rank
		return
	}
	timer := x.byID[name]
	if timer == 0 {
		timer = x.timers.Add(e)
		x.byID[name] = timer
	} else if !x.supersede(timer, e, id, now) {
		return
	}
	delete(x.losers, string(m.key)) // it may have seemed to lose, if compaction overtook the replay

	if err == nil && known && len(stored.Record) == 0 { // a cancel
		x.timers.Park(timer)
		x.cancels[string(m.key)] = struct{}{}
	} else if x.setTimer(timer, now) {
		x.cacheBody(dueRef{ref{timer, offset}, e.due}, m, now)
	}
}

// setTimer sets a task's timer, and reports whether the task is within the horizon.
func (x *index) setTimer(timer wheel.Handle, now time.Time) (near bool) {
	at := x.dueOf(x.refOf(timer))
	if near = at.Sub(now) <= horizon; !near {
		at = at.Add(-horizon)
	}
	x.timers.Set(timer, at)
	return near
}

// erase takes in a version's tombstone. An amendment that outlives its series becomes the task.
func (x *index) erase(name digest, version uint64, now time.Time) {
	timer := x.byID[name]
	if timer == 0 {
		return
	}
	if x.barriers[timer].version == version {
		delete(x.barriers, timer)
	}
	if x.amendments[timer].version == version {
		delete(x.amendments, timer)
	}
	if x.timers.Value(timer).version != version {
		return
	}
	x.bodies.take(x.refOf(timer))
	if amendment, ok := x.amendments[timer]; ok {
		delete(x.amendments, timer)
		*x.timers.Value(timer) = amendment
		x.setTimer(timer, now)
		x.queuePrefetch(x.withDue(x.refOf(timer)), now)
		return
	}
	x.timers.Remove(timer)
	delete(x.byID, name)
	delete(x.barriers, timer)
}

// supersede puts e in place of the ID's current entry, unless e is an older version or an
// amendment. A version that loses is owed a tombstone.
func (x *index) supersede(timer wheel.Handle, e entry, id []byte, now time.Time) (won bool) {
	current := x.timers.Value(timer)
	switch {
	case e.version == current.version:
	case e.amends(*current):
		x.amend(timer, e, id)
		return false
	case x.isAmendedByCurrent(timer, e):
		if _, hasLater := x.amendments[timer]; hasLater {
			x.displace(timer, id, now)
		} else {
			x.amend(timer, *current, id)
		}
	case x.outranks(timer, e, id):
		x.lose(e, id)
		return false
	default:
		if e.isDeclaration() {
			x.barriers[timer] = *current
		}
		x.displace(timer, id, now)
	}
	x.retireAmendment(timer, e, id)
	x.bodies.take(x.refOf(timer))
	*current = e
	return true
}

// outranks reports whether the ID's current entry wins over e. A cancel from Remove has the rank
// of its task, and wins the tie.
func (x *index) outranks(timer wheel.Handle, e entry, id []byte) bool {
	current, rank := x.timers.Value(timer), x.rankOf(timer)
	if e.sameFamily(*current) { // a later amendment is as much e's
		rank = current.rank
	}
	if e.rank != rank {
		return e.rank < rank
	}
	_, isCancel := x.cancels[string(keyOf(current.version, id))]
	return isCancel
}

func (x *index) lose(e entry, id []byte) { x.losers[string(keyOf(e.version, id))] = e.rank }

// displace makes a loser of the ID's current entry.
func (x *index) displace(timer wheel.Handle, id []byte, now time.Time) {
	current, r := x.timers.Value(timer), x.refOf(timer)
	key := string(keyOf(current.version, id))
	x.losers[key] = current.rank
	if _, isCancel := x.cancels[key]; isCancel {
		delete(x.cancels, key)
		x.losers[key] = r.offset // after its task, even if they share a rank
	}
	if _, claimed := x.claimed[r]; claimed {
		x.claimed[r] = true
	}
	if x.runningElsewhere[r.offset] || x.dueOf(r).Sub(now) <= horizon {
		x.noteSuperseded(current.version, r.offset)
	}
}

func (x *index) noteSuperseded(version uint64, offset int64) {
	x.supersessions++
	x.superseded[version] = supersession{offset, x.supersessions}
	if x.supersessions%supersededKept == 0 {
		maps.DeleteFunc(x.superseded, func(_ uint64, d supersession) bool {
			return x.supersessions-d.serial > supersededKept && !x.runningElsewhere[d.offset]
		})
	}
}

// cacheBody keeps a task's message, unless others are due sooner and fill the budget.
func (x *index) cacheBody(t dueRef, m message, now time.Time) {
	if !x.bodies.wants(t) {
		x.queuePrefetch(t, now)
		return
	}
	x.bodies.add(t, m)
	for _, dropped := range x.bodies.trim() {
		x.queuePrefetch(dropped, now)
	}
}

// queuePrefetch has a body fetched before it is due. One beyond the horizon is left to its timer.
func (x *index) queuePrefetch(t dueRef, now time.Time) {
	if left := time.Unix(0, t.due).Sub(now); 0 < left && left <= horizon {
		heap.Push(&x.upcoming, t)
	}
}

// cacheIfNeeded keeps a message that was fetched along with another, if it will be needed.
func (x *index) cacheIfNeeded(offset int64, m message, now time.Time) {
	_, id, known := parseKey(m.key)
	timer := x.byID[x.digestOf(id, known)]
	if timer == 0 || m.value == nil {
		return
	}
	t := x.withDue(ref{timer, offset})
	_, claimed := x.claimed[t.ref]
	_, isCancel := x.cancels[string(m.key)]
	if x.isCurrent(t.ref) && !claimed && !isCancel && !x.bodies.has(t.ref) && x.bodies.wants(t) {
		x.cacheBody(t, m, now)
	}
}

// owedTombstones returns the tombstones that are owed, in the order to write them.
func (x *index) owedTombstones(cancelsToo bool) (tombstones []message) {
	keys := slices.SortedFunc(maps.Keys(x.losers), func(a, b string) int { return cmp.Compare(x.losers[a], x.losers[b]) })
	if cancelsToo {
		keys = slices.AppendSeq(keys, maps.Keys(x.cancels))
	}
	for _, key := range keys {
		tombstones = append(tombstones, message{key: []byte(key)})
	}
	return tombstones
}

func (x *index) tombstonesWritten(tombstones []message) {
	for _, m := range tombstones {
		delete(x.losers, string(m.key))
		delete(x.cancels, string(m.key))
	}
}
