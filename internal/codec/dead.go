package codec

import (
	"encoding/binary"
	"time"
)

// Dead is a dead task in a broker's log.
type Dead struct {
	DiedAt time.Time
	Reason string
	Record []byte // as it was stored, even if it could not be decoded
}

// EncodeDead returns the version, the time as 8 bytes of big-endian Unix
// nanoseconds, the reason after its length, and the record.
func EncodeDead(d Dead) []byte {
	data := binary.BigEndian.AppendUint64([]byte{version}, uint64(d.DiedAt.UnixNano()))
	return append(appendString(data, d.Reason), d.Record...)
}

// DecodeDead reverses EncodeDead. The record shares data's memory.
func DecodeDead(data []byte) (Dead, error) {
	r := newReader(data)
	d := Dead{DiedAt: time.Unix(0, r.fixed(8)), Reason: r.string()}
	d.Record = r.rest
	return d, r.err
}
