package codec

import (
	"encoding/binary"
	"math"
	"slices"
	"time"
)

// stampedVersion begins a record that follows a journal. A release that knows only
// version 1 keeps such a task as dead, and does not run it unchecked.
const stampedVersion = 2

// seriesStampedVersion is stampedVersion for a series.
const seriesStampedVersion = 4

// A Mark is one Schedule or Cancel in a journal. Its fields are arrays of bytes so that
// they take no padding in memory.
type Mark struct {
	Key     Key
	Version Version
}

// A Key is the first bytes of the SHA-256 of a task's ID.
type Key [12]byte

// A Version is random, and tells one write of an ID from every other.
type Version [8]byte

const markSize = len(Key{}) + len(Version{})

// A Stamp is what a task carries of its place in a journal.
type Stamp struct {
	Version Version
	State   StampState
	// Log names the journal that Through is a position in.
	Log uint32
	// Through is the position before which no mark supersedes the task.
	Through int64
	// Since is about when the marks begin that the task has not been checked against.
	Since time.Time
	// Lineage is zero unless the task is a series.
	Lineage Lineage
}

// A StampState says what is known of a task's own mark.
type StampState uint8

// The states.
const (
	Awaited  StampState = iota // it may be on its way
	Missing                    // it should have come by now
	Found                      // it is before Through
	Needless                   // the ID was generated, so every mark that names it is later
)

// AppendStamp appends what goes before a record to make it version 2: that number, the
// stamp's Version, and then as varints its State, Log, Through and Since in Unix
// milliseconds. For a series the number is 4, and its Lineage comes last.
func AppendStamp(data []byte, s Stamp) []byte {
	if s.Lineage == (Lineage{}) {
		return appendStampFields(append(data, stampedVersion), s)
	}
	return appendLineage(appendStampFields(append(data, seriesStampedVersion), s), s.Lineage)
}

func appendStampFields(data []byte, s Stamp) []byte {
	data = append(data, s.Version[:]...)
	for _, n := range []int64{int64(s.State), int64(s.Log), s.Through, s.Since.UnixMilli()} {
		data = binary.AppendUvarint(data, uint64(n))
	}
	return data
}

// IsStamped reports whether a stored record begins with a stamp.
func IsStamped(data []byte) bool {
	return len(data) > 0 && (data[0] == stampedVersion || data[0] == seriesStampedVersion)
}

// CutStamp reverses AppendStamp, and returns the record that follows.
func CutStamp(data []byte) (s Stamp, record []byte, err error) {
	if !IsStamped(data) || len(data) <= len(s.Version) {
		return s, nil, errMalformed
	}
	r := reader{rest: data[1+copy(s.Version[:], data[1:]):]}
	s.State = StampState(r.number(uint64(Needless)))
	s.Log = uint32(r.number(math.MaxUint32))
	s.Through = int64(r.number(math.MaxInt64))
	s.Since = time.UnixMilli(int64(r.number(math.MaxInt64)))
	if data[0] == seriesStampedVersion {
		s.Lineage = r.lineage()
	}
	return s, r.rest, r.err
}

// A JournalEntry is one message of a journal.
type JournalEntry struct {
	WrittenAt time.Time // by its writer's clock
	// Void says that a worker wrote the marks, in place of ones that had not come.
	Void  bool
	Marks []Mark

	// An entry may have one of these in place of Marks.
	Series       []SeriesMark
	PauseChanged bool
}

// The kinds of entry.
const (
	marksKind = iota
	voidKind
	seriesKind
	pauseKind
	bookingKind
)

// EncodeJournalEntry returns the version, the time as 8 bytes of big-endian Unix
// milliseconds, and a byte for the kind. After 0, or 1 for Void, come each mark's Key and
// Version. After 2 come the SeriesMarks, and 3 is PauseChanged.
func EncodeJournalEntry(e JournalEntry) []byte {
	data := append(make([]byte, 0, 10+markSize*len(e.Marks)), version)
	data = append(binary.BigEndian.AppendUint64(data, uint64(e.WrittenAt.UnixMilli())), marksKind)
	switch kind := &data[len(data)-1]; {
	case e.Void:
		*kind = voidKind
	case e.PauseChanged:
		*kind = pauseKind
	case len(e.Series) > 0:
		*kind = seriesKind
		return appendSeriesMarks(data, e.Series)
	}
	for _, m := range e.Marks {
		data = append(append(data, m.Key[:]...), m.Version[:]...)
	}
	return data
}

// DecodeJournalEntry reverses EncodeJournalEntry.
func DecodeJournalEntry(data []byte) (JournalEntry, error) {
	r := newReader(data)
	e := JournalEntry{WrittenAt: time.UnixMilli(r.fixed(8))}
	kind := r.number(pauseKind)
	e.Void, e.PauseChanged = kind == voidKind, kind == pauseKind
	if kind == seriesKind {
		e.Series = r.seriesMarks()
	}
	if r.err == nil && len(r.rest)%markSize != 0 {
		r.err = errMalformed
	}
	if r.err != nil {
		return JournalEntry{}, r.err
	}
	e.Marks = make([]Mark, 0, len(r.rest)/markSize)
	for mark := range slices.Chunk(r.rest, markSize) {
		e.Marks = append(e.Marks, Mark{Key(mark), Version(mark[len(Key{}):])})
	}
	return e, nil
}
