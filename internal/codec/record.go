package codec

import (
	"encoding/binary"
	"math"
	"time"
)

// A Record has the fields of a backend.Record that are stored, in this order:
//
//	version   1 byte
//	attempt   4 bytes, big-endian
//	at        8 bytes, big-endian Unix nanoseconds
//	first at  8 bytes, likewise
//	series    only in version 3; see Series
//	ID        a length, then its bytes
//	headers   a count, then each key and value after its length
//	payload   the rest
//
// The fields that a retry changes have fixed places, so that a server's script
// can rewrite them. The queue is known from where the record is kept.
type Record struct {
	Attempt     int
	At, FirstAt time.Time
	Series      Series
	ID          string
	Headers     map[string]string
	Payload     []byte
}

// RecordOverhead is about how many bytes a record takes beside its ID, headers and payload.
func RecordOverhead(headers int) int {
	const fixed, lengths = 1 + 4 + 8 + 8, 4
	return fixed + lengths*(1+headers)
}

// AppendRecord appends r in its stored form.
func AppendRecord(data []byte, r Record) []byte {
	if r.Series.Rule == "" {
		data = AppendTurn(append(data, version), r.Attempt, r.At, r.FirstAt)
	} else {
		data = appendSeries(AppendTurn(append(data, seriesVersion), r.Attempt, r.At, r.FirstAt), r.Series)
	}
	data = appendHeaders(appendString(data, r.ID), r.Headers)
	return append(data, r.Payload...)
}

// AppendTurn appends the 20 bytes of a record that follow its version.
func AppendTurn(data []byte, attempt int, at, firstAt time.Time) []byte {
	data = binary.BigEndian.AppendUint32(data, uint32(min(attempt, math.MaxInt32)))
	data = binary.BigEndian.AppendUint64(data, uint64(at.UnixNano()))
	return binary.BigEndian.AppendUint64(data, uint64(firstAt.UnixNano()))
}

// DecodeRecord reverses AppendRecord. The payload shares data's memory. After an
// error the record has only data as its payload.
func DecodeRecord(data []byte) (Record, error) {
	r := newRecordReader(data)
	record := Record{Attempt: int(r.fixed(4))}
	record.At = time.Unix(0, r.fixed(8))
	record.FirstAt = time.Unix(0, r.fixed(8))
	if IsSeries(data) {
		record.Series = r.series()
	}
	record.ID = r.string()
	record.Headers = r.headers()
	record.Payload = r.rest
	if r.err == nil && record.Attempt < 1 {
		r.err = errMalformed
	}
	if r.err != nil {
		return Record{Payload: data}, r.err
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
