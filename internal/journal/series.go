package journal

import (
	"context"
	"slices"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/codec"
	"github.com/tarry-go/tarry/internal/retry"
)

// A series is a message that is sent again after each occurrence. It can come to have rivals:
// each declaration stores a message too, and a crash can leave both an occurrence and its
// successor. A rival that was left alone would run for ever.
//
// So a worker marks each such message as seen, and drops one that a seen or declared message
// outranks. The order is total, and a mark is written only for a message that exists, so the
// last of them is never dropped. The message that stays takes its payload and headers from
// the latest declaration's mark.

// A series is what the marks say of an ID while it has one rule.
type series struct {
	rule   uint64
	latest int64 // the position of the ID's last Schedule or Cancel, or -1
	ended  int64 // that of the last one to end any earlier series, or -1
	leader codec.Lineage
	seenAt int64 // when leader was last marked, in Unix milliseconds
}

// contents are those of a series' latest declaration.
type contents struct {
	position int64
	encoded  []byte
}

// seriesOf returns one with no leader if the ID's last mark is not from that rule.
func (x *index) seriesOf(key codec.Key, rule uint64) series {
	latest := int64(-1)
	for _, g := range slices.Backward(x.generations) {
		if last, named := g.latest[key]; named {
			latest = max(latest, g.base+int64(last.position))
		}
		if s, ok := g.series[key]; ok {
			if s.rule == rule && s.latest >= latest {
				return s
			}
			latest = max(latest, s.latest)
			break
		}
	}
	return series{rule: rule, latest: latest, ended: latest}
}

func (x *index) addSeries(m codec.SeriesMark, position int64, writtenAt, now time.Time) {
	s := x.seriesOf(m.Key, m.Rule)
	checkedBeforeIndex := m.Through < x.first && writtenAt.Before(x.from.Add(x.margin/2))
	if m.Event == codec.Seen && (s.ended >= m.Through || checkedBeforeIndex) {
		return // it was ended after its worker had checked it, or may have been
	}
	g := x.newest(position, now)
	if m.Event != codec.Seen {
		if _, repeated := x.find(m.Mark); repeated {
			return
		}
		if m.Event == codec.Restarted {
			s = series{rule: m.Rule, ended: position}
		}
		s.latest, m.Lineage = position, codec.Lineage{Born: position, Turn: 1}
		g.setLatest(m.Mark, position)
		g.exact[m.Version], g.contents[m.Key] = uint32(position-g.base), contents{position, m.Contents}
	}
	if !s.leader.Outranks(m.Lineage) {
		s.leader, s.seenAt = m.Lineage, writtenAt.UnixMilli()
	}
	g.series[m.Key] = s
}

// judgeSeries is for a stamp whose own mark has been found.
//
// A leader is marked again as it hops, so that any worker's index knows of it when the
// series is declared again.
func (x *index) judgeSeries(stamp *Stamp, now time.Time) {
	s, stored := x.seriesOf(stamp.key, stamp.rule), stamp.stored
	stamp.superseded = s.ended >= stored.Through || s.leader.Outranks(stored.Lineage)
	stamp.unseen = !stamp.superseded && (s.leader != stored.Lineage || now.Sub(time.UnixMilli(s.seenAt)) > x.margin/2)
	if stamp.superseded || s.latest < stored.Through {
		return
	}
	for _, g := range slices.Backward(x.generations) {
		if c, ok := g.contents[stamp.key]; ok && c.position == s.latest {
			stamp.contents = c.encoded
			return
		}
	}
}

func (s *Stamp) isSeries() bool { return s.stored.Lineage.Turn > 0 }

// Refreshed returns r with any payload and headers that a check has found declared for it.
func (s *Stamp) Refreshed(r backend.Record) backend.Record {
	if s != nil && s.contents != nil {
		if headers, payload, err := codec.DecodeContents(s.contents); err == nil {
			r.Headers, r.Payload = headers, payload
		}
	}
	return r
}

func declarationOf(r backend.Record, s *Stamp) codec.SeriesMark {
	m := codec.SeriesMark{Mark: s.mark(), Event: codec.Declared, Rule: s.rule, Contents: codec.EncodeContents(r.Headers, r.Payload)}
	if r.IfExists == backend.Replace {
		m.Event = codec.Restarted
	}
	return m
}

// A sighting is a Seen mark on its way to the journal.
type sighting struct {
	mark    codec.SeriesMark
	written chan struct{} // closed after the try
}

func (s *Stamp) seenMark() codec.SeriesMark {
	return codec.SeriesMark{Mark: s.mark(), Event: codec.Seen, Rule: s.rule, Lineage: s.stored.Lineage, Through: s.stored.Through}
}

// Retried is told of a task from Encode that the broker has stored for a Retry. If that is a
// series it is marked at once, so that no rival repeats its next occurrence. It does not block.
func (r *Reader) Retried(task []byte) {
	stored, _, err := codec.CutStamp(task)
	if err != nil || stored.Lineage.Turn == 0 || stored.State != codec.Found {
		return
	}
	r.mu.Lock()
	checked := stored.Log == r.index.log && time.Since(stored.Since) < r.margin()/2
	r.mu.Unlock()
	// One that was not may have been cancelled too long ago for others to tell.
	if _, s, err := Decode(r.queue, task); checked && err == nil {
		r.writerOf(r.queue).sightings.Add(sighting{s.seenMark(), make(chan struct{})})
	}
}

// markSeen marks the series that a check has found in need of that, and reports whether there
// were any. One that it fails to mark is found in need again at its next check.
func (r *Reader) markSeen(ctx context.Context, stamps []*Stamp) (some bool) {
	var written chan struct{}
	for _, s := range stamps {
		if s != nil && s.unseen {
			s.unseen, written = false, make(chan struct{})
			r.writerOf(r.queue).sightings.Add(sighting{s.seenMark(), written})
		}
	}
	if written != nil {
		select {
		case <-written: // they are written in order
		case <-ctx.Done():
		}
	}
	return written != nil
}

func (w *writer) flushSightings(sightings []sighting) {
	ctx, cancel := context.WithTimeout(w.life, retry.CallTimeout)
	defer cancel()
	entry := codec.JournalEntry{Series: make([]codec.SeriesMark, len(sightings))}
	for i, s := range sightings {
		entry.Series[i] = s.mark
		defer close(s.written)
	}
	_ = w.append(ctx, entry) // see markSeen
}

// markSeenEarly spares a series that wait when it falls due, and lets a rival that is
// due at the same time learn of it.
func (r *Reader) markSeenEarly(s Stamp, due time.Time) {
	ctx, cancel := context.WithDeadline(r.life, due)
	defer cancel()
	if stamps := []*Stamp{&s}; r.Check(ctx, stamps, time.Time{}) == nil {
		r.markSeen(ctx, stamps)
	}
}
