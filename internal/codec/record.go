package codec

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/tarry-go/tarry/backend"
)

// A record is stored as:
//
//	version   1 byte
//	attempt   4 bytes, big-endian
//	at        8 bytes, big-endian Unix nanoseconds
//	first at  8 bytes, likewise
//	ID        a length, then its bytes
//	headers   a count, then each key and value after its length
//	payload   the rest
//
// The fields that a retry changes have fixed places, so that a server's script
// can rewrite them. The queue is known from where the record is kept.
const fixedBytes = 1 + 4 + 8 + 8

// EncodeRecord returns r in its stored form.
func EncodeRecord(r backend.Record) []byte {
	return AppendRecord(make([]byte, 0, fixedBytes+r.Size()+4+4*len(r.Headers)), r)
}

// AppendRecord appends r in its stored form.
func AppendRecord(data []byte, r backend.Record) []byte {
	data = AppendTurn(append(data, version), r)
	data = binary.BigEndian.AppendUint64(data, uint64(r.FirstAt.UnixNano()))
	data = appendHeaders(appendString(data, r.ID), r.Headers)
	return append(data, r.Payload...)
}

// AppendTurn appends the 12 bytes of a record that follow its version.
func AppendTurn(data []byte, r backend.Record) []byte {
	data = binary.BigEndian.AppendUint32(data, uint32(min(r.Attempt, math.MaxInt32)))
	return binary.BigEndian.AppendUint64(data, uint64(r.At.UnixNano()))
}

// DecodeRecord reverses EncodeRecord. The payload shares data's memory. After an
// error the record has only its queue, and data as its payload.
func DecodeRecord(queue string, data []byte) (backend.Record, error) {
	r := newReader(data)
	record := backend.Record{Queue: queue, Attempt: int(r.fixed(4))}
	record.At = time.Unix(0, r.fixed(8))
	record.FirstAt = time.Unix(0, r.fixed(8))
	record.ID = r.string()
	record.Headers = r.headers()
	record.Payload = r.rest
	if r.err == nil && record.Attempt < 1 {
		r.err = errMalformed
	}
	if r.err != nil {
		return backend.Record{Queue: queue, Payload: data}, r.err
	}
	return record, nil
}

// fixed reads a big-endian number of width bytes, whose top bit must be clear.
func (r *reader) fixed(width int) (n int64) {
	if r.err == nil && (len(r.rest) < width || r.rest[0] > math.MaxInt8) {
		r.err = errMalformed
	}
	if r.err != nil {
		return 0
	}
	for _, b := range r.rest[:width] {
		n = n<<8 | int64(b)
	}
	r.rest = r.rest[width:]
	return n
}
