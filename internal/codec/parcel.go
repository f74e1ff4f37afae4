package codec

import (
	"encoding/binary"
	"math"
)

// A Leg is a record on one hop of its way through a broker that may repeat hops.
type Leg struct {
	Identity uint64 // the same for every copy of a task; its top bit is clear
	Turn     uint32 // counts the task's retries and releases
	Hop      uint32 // counts the hops of this turn
	Record   []byte
}

// EncodeParcel packs legs into one message: the version and then, for each, the
// identity as 8 big-endian bytes, the turn and hop as varints, and the record
// after its length.
func EncodeParcel(legs []Leg) []byte {
	size := 1
	for _, leg := range legs {
		size += 16 + len(leg.Record)
	}
	data := append(make([]byte, 0, size), version)
	for _, leg := range legs {
		data = binary.BigEndian.AppendUint64(data, leg.Identity)
		for _, n := range []uint64{uint64(leg.Turn), uint64(leg.Hop), uint64(len(leg.Record))} {
			data = binary.AppendUvarint(data, n)
		}
		data = append(data, leg.Record...)
	}
	return data
}

// DecodeParcel reverses EncodeParcel. The records share data's memory.
func DecodeParcel(data []byte) ([]Leg, error) {
	var legs []Leg
	r := newReader(data)
	for r.err == nil && len(r.rest) > 0 {
		legs = append(legs, Leg{
			Identity: uint64(r.fixed(8)),
			Turn:     uint32(r.number(math.MaxUint32)),
			Hop:      uint32(r.number(math.MaxUint32)),
			Record:   r.bytes(),
		})
	}
	if r.err != nil {
		return nil, r.err
	}
	return legs, nil
}
