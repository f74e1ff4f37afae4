package backend

import (
	"slices"

	"github.com/tarry-go/tarry/internal/codec"
)

// AppendRecord appends r in the versioned format that tarry's own backends store,
// which every later release will read. It leaves out Queue, which a driver knows
// from where it keeps the record, and what is for Put alone.
func AppendRecord(data []byte, r Record) []byte {
	data = slices.Grow(data, r.Size()+codec.RecordOverhead(len(r.Headers)))
	return codec.AppendRecord(data, codec.Record{
		Attempt: r.Attempt, At: r.At, FirstAt: r.FirstAt, Series: codec.Series{Rule: r.Repeat, Start: r.Start},
		ID: r.ID, Headers: r.Headers, Payload: r.Payload,
	})
}

// DecodeRecord reverses [AppendRecord]. The payload shares data's memory.
//
// If data is malformed, or in the format of a later release, the record has only
// its queue, and data as its payload. Pass the error on as [Claim.Err].
func DecodeRecord(queue string, data []byte) (Record, error) {
	r, err := codec.DecodeRecord(data)
	return Record{
		Queue: queue, Attempt: r.Attempt, At: r.At, FirstAt: r.FirstAt, Repeat: r.Series.Rule, Start: r.Series.Start,
		ID: r.ID, Headers: r.Headers, Payload: r.Payload,
	}, err
}
