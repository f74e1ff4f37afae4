package journal

import (
	"crypto/sha256"
	"encoding/binary"
	"math/rand/v2"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/codec"
)

// A Stamp goes with a task that follows a journal. Any other task has a nil one.
type Stamp struct {
	stored     codec.Stamp
	key        codec.Key
	superseded bool

	// These are for a series.
	rule     uint64
	due      time.Time // as it is stored; a message with another is the next turn
	contents []byte    // from a later declaration
	unseen   bool      // it is owed a Seen mark
}

func newStamp(r backend.Record, now time.Time) *Stamp {
	stored := codec.Stamp{Version: newVersion(), Since: now}
	if r.Repeat != "" {
		stored.Lineage.Turn = 1
	} else if r.GeneratedID {
		stored.State = codec.Needless
	}
	return stampOf(r, stored)
}

func stampOf(r backend.Record, stored codec.Stamp) *Stamp {
	s := &Stamp{stored: stored, key: keyOf(r.ID)}
	if s.isSeries() {
		s.rule, s.due = codec.RuleSum(r.Repeat), r.At
	}
	return s
}

// IsSuperseded reports whether a check has found the task cancelled or replaced.
func (s *Stamp) IsSuperseded() bool { return s != nil && s.superseded }

// Rival tells apart the messages of a series that a check may judge differently. Of two
// such, a driver must not drop one as a repeat: the check may drop the other.
func (s *Stamp) Rival() uint64 {
	if s == nil {
		return 0
	}
	return s.stored.Lineage.Copy
}

func (s *Stamp) mark() codec.Mark { return codec.Mark{Key: s.key, Version: s.stored.Version} }

func (s *Stamp) lacksMark() bool {
	return s.stored.State == codec.Awaited || s.stored.State == codec.Missing
}

func keyOf(id string) codec.Key {
	sum := sha256.Sum256([]byte(id))
	return codec.Key(sum[:])
}

func newVersion() (v codec.Version) {
	binary.BigEndian.PutUint64(v[:], rand.Uint64())
	return v
}

// Encode returns a task as a broker stores it. With no stamp, that is format 1.
func Encode(r backend.Record, s *Stamp) []byte {
	if s == nil {
		return backend.AppendRecord(nil, r)
	}
	stored := s.stored
	if s.isSeries() && !r.At.Equal(s.due) {
		// Of two copies, the one that was sent first is likely to be seen first, so it should win.
		// A wrong clock only lets the other win.
		stored.Lineage.Turn, stored.Lineage.Copy = stored.Lineage.Turn+1, uint64(time.Now().UnixMicro())<<12|rand.Uint64N(1<<12)
	}
	return backend.AppendRecord(codec.AppendStamp(nil, stored), s.Refreshed(r))
}

// Decode reverses Encode, and fails as backend.DecodeRecord does.
func Decode(queue string, data []byte) (backend.Record, *Stamp, error) {
	if !codec.IsStamped(data) {
		r, err := backend.DecodeRecord(queue, data)
		return r, nil, err
	}
	var r backend.Record
	stamp, rest, err := codec.CutStamp(data)
	if err == nil {
		r, err = backend.DecodeRecord(queue, rest)
	}
	if err != nil {
		return backend.Record{Queue: queue, Payload: data}, nil, err
	}
	return r, stampOf(r, stamp), nil
}

// LongestHop returns how long the next hop of a stamped task may be, as Encode has made it.
// One that could not be checked comes back before workers forget the marks that it needs,
// and after that at doubling intervals.
func LongestHop(task []byte, horizon time.Duration) time.Duration {
	stamp, _, err := codec.CutStamp(task)
	age := time.Since(stamp.Since)
	if err != nil || age < marginOf(horizon)/2 {
		return horizon
	}
	return min(max((age-horizon).Abs(), marginOf(horizon)/10), horizon)
}
