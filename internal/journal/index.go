package journal

import (
	"math"
	"slices"
	"time"

	"github.com/tarry-go/tarry/internal/codec"
)

// An index holds the marks of a journal, from some time on and as far as it has been
// read. It does no I/O, and is not safe for concurrent use.
type index struct {
	from  time.Time // it has every mark that was written since
	log   uint32
	first int64 // the position of the first entry that it was given
	next  int64 // the position after the last entry

	// born is when the journal began, if the index goes back that far.
	born time.Time

	// Marks are forgotten a generation at a time. The newest is last.
	generations []*generation
	span        time.Duration // for how long a generation takes marks
	margin      time.Duration // the journal's
}

// A generation holds the marks that were read in one stretch of time.
type generation struct {
	opened time.Time
	base   int64 // its positions count from here, and so fit four bytes

	latest     map[codec.Key]placed
	superseded map[codec.Version]struct{}
	exact      map[codec.Version]uint32 // the positions of void marks, and of those that declare series

	series   map[codec.Key]series
	contents map[codec.Key]contents
}

type placed struct {
	version  codec.Version
	position uint32
}

// add takes in the journal's next entry. One that cannot be decoded supersedes nothing.
func (x *index) add(e Entry, now time.Time) (pauseChanged bool) {
	if x.next == 0 {
		x.first = e.Position
	}
	x.log, x.next = e.Log, e.Position+1
	entry, err := codec.DecodeJournalEntry(e.Body)
	if err != nil {
		return false
	}
	if e.Position == 0 {
		x.born = entry.WrittenAt
	}
	for _, m := range entry.Series {
		x.addSeries(m, e.Position, entry.WrittenAt, now)
	}
	for _, m := range entry.Marks {
		if _, repeated := x.find(m); repeated {
			continue // or it could win again, over a task that had already won over it
		}
		if g := x.newest(e.Position, now); entry.Void {
			g.exact[m.Version] = uint32(e.Position - g.base)
		} else {
			g.setLatest(m, e.Position)
		}
	}
	return entry.PauseChanged
}

func (g *generation) setLatest(m codec.Mark, position int64) {
	if old, ok := g.latest[m.Key]; ok {
		g.superseded[old.version] = struct{}{}
	}
	g.latest[m.Key] = placed{m.Version, uint32(position - g.base)}
}

// newest returns the generation for a mark, and begins one if it is time.
func (x *index) newest(position int64, now time.Time) *generation {
	if n := len(x.generations); n > 0 {
		if g := x.generations[n-1]; now.Sub(g.opened) < x.span && position-g.base <= math.MaxUint32 {
			return g
		}
	}
	g := &generation{
		opened: now, base: position,
		latest: map[codec.Key]placed{}, superseded: map[codec.Version]struct{}{}, exact: map[codec.Version]uint32{},
		series: map[codec.Key]series{}, contents: map[codec.Key]contents{},
	}
	x.generations = append(x.generations, g)
	return g
}

// find reports whether the index has a mark. The position that it returns is no later than
// that of any mark which supersedes this one, and is after those that this one supersedes.
func (x *index) find(m codec.Mark) (position int64, found bool) {
	for _, g := range slices.Backward(x.generations) {
		if position, ok := g.exact[m.Version]; ok {
			return g.base + int64(position), true
		}
		latest, named := g.latest[m.Key]
		if _, superseded := g.superseded[m.Version]; named && (superseded || latest.version == m.Version) {
			return g.base + int64(latest.position), true
		}
	}
	return 0, false
}

// supersedes reports whether a mark's ID was last written by another, at a position or after it.
func (x *index) supersedes(m codec.Mark, position int64) bool {
	for _, g := range slices.Backward(x.generations) {
		if latest, named := g.latest[m.Key]; named {
			return latest.version != m.Version && g.base+int64(latest.position) >= position
		}
	}
	return false
}

// judge finds out whether a task is superseded, and stamps it as checked through the index.
// The index goes back to the stamp's Since, and has been read to its end at readAt.
func (x *index) judge(s *Stamp, readAt time.Time) {
	stored := &s.stored
	if x.next == 0 {
		return // there is no journal, or its server is away
	}
	if stored.State == codec.Found && stored.Log != x.log {
		stored.State = codec.Missing // positions in another journal mean nothing here
	}
	if s.lacksMark() {
		switch position, found := x.find(s.mark()); {
		case found:
			stored.State, stored.Through = codec.Found, position
			if s.isSeries() {
				stored.Lineage.Born, stored.Through = position, position+1
			}
		case stored.State == codec.Awaited && readAt.Sub(stored.Since) < markWait:
			return
		default:
			stored.State = codec.Missing
		}
	}
	stored.Since = readAt
	switch {
	case s.lacksMark():
	case s.isSeries():
		x.judgeSeries(s, readAt)
	default:
		s.superseded = x.supersedes(s.mark(), stored.Through)
	}
	if stored.State == codec.Found && !s.superseded {
		stored.Log, stored.Through = x.log, x.next
	}
}

// forget drops the generations that have only marks from before a time.
func (x *index) forget(before time.Time) {
	for len(x.generations) > 0 {
		closed := x.generations[0].opened.Add(x.span)
		if !closed.Before(before) {
			return
		}
		x.generations, x.from = slices.Delete(x.generations, 0, 1), closed
	}
}
