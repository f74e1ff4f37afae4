package codec

import (
	"encoding/binary"
	"math"
)

// A DigestEntry is the copy of a journal's entry in a digest, which is a run of them in
// one message.
type DigestEntry struct {
	// Offset rises from entry to entry, though not always by one.
	Offset int64
	// IDSum is the CRC-32 of its message's ID. It tells the entry from one at the same
	// offset in another journal.
	IDSum uint32
	Body  []byte
}

// EncodeDigest returns the version, and for each entry three varints and its body: the rise
// in Offset, from zero for the first, its IDSum, and the body's length.
func EncodeDigest(entries []DigestEntry) []byte {
	data, offset := []byte{version}, int64(0)
	for _, e := range entries {
		data, offset = binary.AppendUvarint(data, uint64(e.Offset-offset)), e.Offset
		data = binary.AppendUvarint(data, uint64(e.IDSum))
		data = append(binary.AppendUvarint(data, uint64(len(e.Body))), e.Body...)
	}
	return data
}

// DecodeDigest reverses EncodeDigest. The bodies are parts of data.
func DecodeDigest(data []byte) (entries []DigestEntry, err error) {
	r := newReader(data)
	for offset := int64(0); r.err == nil && len(r.rest) > 0; {
		offset += int64(r.number(uint64(math.MaxInt64 - offset)))
		entries = append(entries, DigestEntry{Offset: offset, IDSum: uint32(r.number(math.MaxUint32)), Body: r.bytes()})
	}
	if r.err != nil {
		return nil, r.err
	}
	return entries, nil
}
