package codec

import (
	"encoding/binary"
	"math"
	"time"
)

// A Booking is a worker's request for slots under a rate limit, in a broker's log. It begins
// as a JournalEntry does, so that a journal can be that log.
type Booking struct {
	From     time.Time
	Nonce    uint64 // lets its writer find it again
	Slots    int
	Interval time.Duration
}

// EncodeBooking returns the version, From as 8 bytes of big-endian Unix milliseconds, the
// byte 4, the nanoseconds of From that are left as a varint, Nonce as 8 bytes, and Slots
// and Interval as varints.
func EncodeBooking(b Booking) []byte {
	data := binary.BigEndian.AppendUint64([]byte{version}, uint64(b.From.UnixMilli()))
	data = binary.AppendUvarint(append(data, bookingKind), uint64(b.From.Nanosecond()%1e6))
	data = binary.BigEndian.AppendUint64(data, b.Nonce)
	return binary.AppendUvarint(binary.AppendUvarint(data, uint64(b.Slots)), uint64(b.Interval))
}

// DecodeBooking reverses EncodeBooking. ok is false for anything else.
func DecodeBooking(data []byte) (b Booking, ok bool) {
	r := newReader(data)
	from := time.UnixMilli(r.fixed(8))
	if r.number(bookingKind) != bookingKind {
		return b, false
	}
	b.From, b.Nonce = from.Add(time.Duration(r.number(1e6-1))), r.uint64()
	b.Slots, b.Interval = int(r.number(math.MaxInt32)), time.Duration(r.number(math.MaxInt64))
	return b, r.err == nil
}
