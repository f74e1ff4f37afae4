package wire

import (
	"encoding/binary"
	"errors"
	"io"
)

var errMalformed = errors.New("the broker's answer is malformed")

// readAnswer returns the bytes of an answer, after its size.
func (c *conn) readAnswer() ([]byte, error) {
	const largest = 1 << 28 // far above anything that is asked for
	var size uint32
	if err := binary.Read(c, binary.BigEndian, &size); err != nil {
		return nil, err
	} else if size > largest {
		return nil, errMalformed
	}
	answer := make([]byte, size)
	_, err := io.ReadFull(c, answer)
	return answer, err
}

// A reader gives zero values after its first error.
type reader struct {
	rest []byte
	err  error
}

func (r *reader) take(n int) (taken []byte) {
	if n < 0 || n > len(r.rest) {
		r.rest, r.err = nil, errMalformed
		return nil
	}
	taken, r.rest = r.rest[:n:n], r.rest[n:]
	return taken
}

func (r *reader) fixed(width int) (n uint64) {
	for _, b := range r.take(width) {
		n = n<<8 | uint64(b)
	}
	return n
}

func (r *reader) int16() int16 { return int16(r.fixed(2)) }
func (r *reader) int32() int32 { return int32(r.fixed(4)) }
func (r *reader) int64() int64 { return int64(r.fixed(8)) }

// zigzag reads the signed numbers of a record.
func (r *reader) zigzag() int64 {
	n, width := binary.Varint(r.rest)
	if width <= 0 {
		r.rest, r.err = nil, errMalformed
		return 0
	}
	r.take(width)
	return n
}

func (r *reader) varint() int {
	n, width := binary.Uvarint(r.rest)
	if width <= 0 || n >= 1<<31 {
		r.rest, r.err = nil, errMalformed
		return 0
	}
	r.take(width)
	return int(n)
}

func (r *reader) length() int    { return max(r.varint()-1, 0) }
func (r *reader) string() string { return string(r.take(r.length())) }

func (r *reader) tags() {
	for n := r.varint(); n > 0 && r.err == nil; n-- {
		r.varint()
		r.take(r.varint())
	}
}

func list[T any](r *reader, item func() T) (items []T) {
	for n := r.length(); n > 0 && r.err == nil; n-- {
		items = append(items, item())
	}
	return items
}
