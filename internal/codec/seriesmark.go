package codec

import (
	"cmp"
	"encoding/binary"
	"math"
)

// A Lineage tells apart the messages that each claim to be a series. It is stored as three varints.
type Lineage struct {
	Born int64  // the position of the mark that declared it
	Turn uint32 // from 1; it rises with each retry and occurrence
	Copy uint64 // tells apart the messages of one turn
}

// Outranks orders all lineages: the first declaration's come first, and of those the furthest on.
func (l Lineage) Outranks(other Lineage) bool {
	return l != Lineage{} && cmp.Or(cmp.Compare(l.Born, other.Born), cmp.Compare(other.Turn, l.Turn), cmp.Compare(l.Copy, other.Copy)) < 0
}

func appendLineage(data []byte, l Lineage) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(binary.AppendUvarint(data, uint64(l.Born)), uint64(l.Turn)), l.Copy)
}

func (r *reader) lineage() Lineage {
	return Lineage{Born: int64(r.number(math.MaxInt64)), Turn: uint32(r.number(math.MaxUint32)), Copy: r.number(math.MaxUint64)}
}

// A SeriesEvent is what a SeriesMark says.
type SeriesEvent uint8

// The events.
const (
	Declared  SeriesEvent = iota // by Schedule
	Restarted                    // as Declared, but it ends a series with the same rule too
	Seen                         // by a worker that has its message
)

// A SeriesMark is stored as its Event, Key and Rule. Then come Lineage and Through as varints
// for Seen, and otherwise Version, and Contents after its length.
type SeriesMark struct {
	Mark
	Event SeriesEvent
	Rule  uint64 // from RuleSum

	Contents []byte // from EncodeContents

	Lineage Lineage
	Through int64 // as the message's stamp has it
}

func appendSeriesMarks(data []byte, marks []SeriesMark) []byte {
	for _, m := range marks {
		data = binary.BigEndian.AppendUint64(append(append(data, byte(m.Event)), m.Key[:]...), m.Rule)
		if m.Event == Seen {
			data = binary.AppendUvarint(appendLineage(data, m.Lineage), uint64(m.Through))
		} else {
			data = append(binary.AppendUvarint(append(data, m.Version[:]...), uint64(len(m.Contents))), m.Contents...)
		}
	}
	return data
}

func (r *reader) seriesMarks() (marks []SeriesMark) {
	for r.err == nil && len(r.rest) > 0 {
		m := SeriesMark{Event: SeriesEvent(r.number(uint64(Seen)))}
		r.fill(m.Key[:])
		if m.Rule = r.uint64(); m.Event == Seen {
			m.Lineage, m.Through = r.lineage(), int64(r.number(math.MaxInt64))
		} else {
			r.fill(m.Version[:])
			m.Contents = r.bytes()
		}
		marks = append(marks, m)
	}
	return marks
}

// EncodeContents returns the headers' count, keys and values, and then the payload.
func EncodeContents(headers map[string]string, payload []byte) []byte {
	return append(appendHeaders(make([]byte, 0, 1+len(payload)), headers), payload...)
}

// DecodeContents reverses EncodeContents. The payload shares data's memory.
func DecodeContents(data []byte) (headers map[string]string, payload []byte, err error) {
	r := reader{rest: data}
	headers = r.headers()
	return headers, r.rest, r.err
}
