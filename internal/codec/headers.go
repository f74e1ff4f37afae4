// Package codec holds the binary formats that backends store. Each begins with
// a version byte, and decoding refuses a version that it does not know.
package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
)

const version = 1

var errMalformed = errors.New("cannot decode the stored task: it is malformed")

// EncodeHeaders returns nothing for no headers. Otherwise it returns the
// version, a count, and each key and value after its length, in key order.
// Counts and lengths are unsigned varints.
func EncodeHeaders(headers map[string]string) []byte {
	if len(headers) == 0 {
		return nil
	}
	return appendHeaders([]byte{version}, headers)
}

// DecodeHeaders reverses EncodeHeaders.
func DecodeHeaders(data []byte) (map[string]string, error) {
	if len(data) == 0 {
		return nil, nil
	}
	r := newReader(data)
	headers := r.headers()
	if r.err == nil && len(r.rest) > 0 {
		r.err = errMalformed
	}
	return headers, r.err
}

func appendHeaders(data []byte, headers map[string]string) []byte {
	data = binary.AppendUvarint(data, uint64(len(headers)))
	if len(headers) == 0 {
		return data
	}
	for _, key := range slices.Sorted(maps.Keys(headers)) {
		data = appendString(appendString(data, key), headers[key])
	}
	return data
}

func appendString(data []byte, s string) []byte {
	return append(binary.AppendUvarint(data, uint64(len(s))), s...)
}

// A reader consumes fields. After its first error they all read as zero.
type reader struct {
	rest []byte
	err  error
}

func newReader(data []byte) reader {
	switch {
	case len(data) == 0:
		return reader{err: errMalformed}
	case data[0] != version:
		return reader{err: fmt.Errorf("cannot decode the stored task: it has format version %d, and this tarry reads version %d", data[0], version)}
	}
	return reader{rest: data[1:]}
}

// number reads a varint that is at most limit.
func (r *reader) number(limit uint64) uint64 {
	if r.err != nil {
		return 0
	}
	n, width := binary.Uvarint(r.rest)
	if width <= 0 || n > limit {
		r.err = errMalformed
		return 0
	}
	r.rest = r.rest[width:]
	return n
}

// length reads a count of things that each take a byte or more of the rest.
func (r *reader) length() int {
	return int(r.number(uint64(len(r.rest))))
}

func (r *reader) bytes() []byte {
	n := r.length()
	if n > len(r.rest) {
		r.err = errMalformed
		return nil
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

// fill reads a field of a fixed size.
func (r *reader) fill(field []byte) {
	if r.err == nil && len(r.rest) < len(field) {
		r.err = errMalformed
	}
	if r.err == nil {
		r.rest = r.rest[copy(field, r.rest):]
	}
}

func (r *reader) uint64() uint64 {
	var field [8]byte
	r.fill(field[:])
	return binary.BigEndian.Uint64(field[:])
}

func (r *reader) string() string { return string(r.bytes()) }

func (r *reader) headers() map[string]string {
	n := r.length()
	if n == 0 {
		return nil
	}
	headers := map[string]string{}
	for ; n > 0 && r.err == nil; n-- {
		key := r.string()
		headers[key] = r.string()
	}
	return headers
}
