package codec

import (
	"encoding/binary"
	"math"
	"time"
)

// An Entry is a value in a compacted log.
type Entry struct {
	// Origin is the offset of the task's first entry, or -1 if this is that one.
	Origin int64
	// Record is empty for a cancel.
	Record []byte
}

// AppendEntry appends the version, the origin plus one as a varint, and the record.
func AppendEntry(data []byte, e Entry) []byte {
	return append(binary.AppendUvarint(append(data, version), uint64(e.Origin+1)), e.Record...)
}

// DecodeEntry reverses AppendEntry. The record shares data's memory.
func DecodeEntry(data []byte) (Entry, error) {
	r := newReader(data)
	origin := int64(r.number(math.MaxInt64)) - 1
	if r.err != nil {
		return Entry{Origin: -1, Record: data}, r.err
	}
	return Entry{Origin: origin, Record: r.rest}, nil
}

// PeekDue reads only the due time of a record. It is 1970 for a malformed one.
func PeekDue(record []byte) time.Time {
	r := newRecordReader(record)
	r.fixed(4)
	return time.Unix(0, r.fixed(8))
}
