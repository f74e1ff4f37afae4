package codec

import (
	"encoding/binary"
	"hash/fnv"
	"time"
)

// seriesVersion begins the record of a recurring task, and its headers where those are
// stored apart. A release that knows only version 1 keeps such a task as dead.
const seriesVersion = 3

// A Series is what a recurring task has beside the fields of any other. It is stored as
//
//	rule sum  8 bytes, from RuleSum
//	start     8 bytes, big-endian Unix nanoseconds
//	rule      a length, then its bytes
//
// The first two have fixed places, so that a server can tell that two rules are the
// same, and keep the older start.
type Series struct {
	Rule  string // "" for a task that runs once
	Start time.Time
}

// RuleSum is the 64-bit FNV-1a hash of a rule.
func RuleSum(rule string) uint64 {
	hash := fnv.New64a()
	hash.Write([]byte(rule))
	return hash.Sum64()
}

// IsSeries reports whether a stored record is a recurring task's.
func IsSeries(record []byte) bool { return len(record) > 0 && record[0] == seriesVersion }

// EncodeSeriesHeaders is EncodeHeaders for a task that runs once. For a series it returns
// version 3, the series, and the headers' count, keys and values.
func EncodeSeriesHeaders(s Series, headers map[string]string) []byte {
	if s.Rule == "" {
		return EncodeHeaders(headers)
	}
	return appendHeaders(appendSeries(append(make([]byte, 0, 20+len(s.Rule)), seriesVersion), s), headers)
}

// DecodeSeriesHeaders reverses EncodeSeriesHeaders.
func DecodeSeriesHeaders(data []byte) (Series, map[string]string, error) {
	if !IsSeries(data) {
		headers, err := DecodeHeaders(data)
		return Series{}, headers, err
	}
	r := reader{rest: data[1:]}
	s, headers := r.series(), r.headers()
	if r.err != nil || len(r.rest) > 0 {
		return Series{}, nil, errMalformed
	}
	return s, headers, nil
}

func appendSeries(data []byte, s Series) []byte {
	data = binary.BigEndian.AppendUint64(data, RuleSum(s.Rule))
	return appendString(binary.BigEndian.AppendUint64(data, uint64(s.Start.UnixNano())), s.Rule)
}

func (r *reader) series() Series {
	sum := r.uint64()
	s := Series{Start: time.Unix(0, r.fixed(8)), Rule: r.string()}
	if r.err == nil && (s.Rule == "" || sum != RuleSum(s.Rule)) {
		r.err = errMalformed
	}
	return s
}

// newRecordReader is newReader for a record of either kind.
func newRecordReader(data []byte) reader {
	if IsSeries(data) {
		return reader{rest: data[1:]}
	}
	return newReader(data)
}
