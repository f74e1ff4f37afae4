package codec

import (
	"encoding/binary"
	"math"
)

// A DigestEntry is the copy of a journal's entry in a digest, which is a run of them in
// one message.
type DigestEntry struct {
	// IDSum is the CRC-32 of its message's ID. It tells the entry from one at the same
	// position in another journal.
	IDSum uint32
	Body  []byte
}

// EncodeDigest returns the version, and for each entry its IDSum and its body's length as
// varints, and its body.
func EncodeDigest(entries []DigestEntry) []byte {
	data := []byte{version}
	for _, e := range entries {
		data = binary.AppendUvarint(data, uint64(e.IDSum))
		data = append(binary.AppendUvarint(data, uint64(len(e.Body))), e.Body...)
	}
	return data
}

// DecodeDigest reverses EncodeDigest. The bodies are parts of data.
func DecodeDigest(data []byte) (entries []DigestEntry, err error) {
	r := newReader(data)
	for r.err == nil && len(r.rest) > 0 {
		entries = append(entries, DigestEntry{IDSum: uint32(r.number(math.MaxUint32)), Body: r.bytes()})
	}
	if r.err != nil {
		return nil, r.err
	}
	return entries, nil
}
