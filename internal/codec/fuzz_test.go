package codec

import (
	"bytes"
	"maps"
	"reflect"
	"testing"
	"time"
)

// Whatever a decoder accepts must survive being encoded and decoded again.
func FuzzDecode(f *testing.F) {
	encodeRecord := func(r Record) []byte { return AppendRecord(nil, r) }
	record := encodeRecord(Record{ID: "id", Payload: []byte("p"), Headers: map[string]string{"k": "v"}, At: time.Unix(1, 2), FirstAt: time.Unix(0, 3), Attempt: 4})
	series := Series{Rule: "@daily", Start: time.Unix(0, 5)}
	for _, seed := range [][]byte{
		nil, {1}, {2}, record, record[:21], {1, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1},
		EncodeEnvelopes([]Envelope{{Identity: 1, Requeues: 300, Record: record}, {}}), AppendEntry(nil, Entry{Origin: 7, Record: record}),
		EncodeDead(Dead{DiedAt: time.Unix(5, 0), Reason: "why", Record: record}), EncodeHeaders(map[string]string{"": ""}),
		EncodeDigest([]DigestEntry{{Offset: 300, IDSum: 1 << 31, Body: record}, {Offset: 302}}),
		encodeRecord(Record{ID: "id", At: time.Unix(1, 2), FirstAt: time.Unix(0, 3), Attempt: 1, Series: series}), EncodeSeriesHeaders(series, map[string]string{"k": "v"}),
		EncodeJournalEntry(JournalEntry{WrittenAt: time.Unix(5, 0), Series: []SeriesMark{{Rule: 7, Contents: record}, {Event: Seen, Lineage: Lineage{300, 2, 1 << 31}, Through: 9}}}),
		EncodeBooking(Booking{From: time.Unix(5, 1234567), Nonce: 1 << 63, Slots: 3, Interval: time.Second}),
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		roundTrip(t, data, DecodeRecord, encodeRecord)
		roundTrip(t, data, DecodeHeaders, EncodeHeaders)
		roundTrip(t, data, DecodeEnvelopes, EncodeEnvelopes)
		roundTrip(t, data, DecodeDead, EncodeDead)
		roundTrip(t, data, DecodeDigest, EncodeDigest)
		roundTrip(t, data, DecodeEntry, func(e Entry) []byte { return AppendEntry(nil, e) })
		roundTrip(t, data, DecodeJournalEntry, EncodeJournalEntry)
		if s, headers, err := DecodeSeriesHeaders(data); err == nil {
			if s2, headers2, err := DecodeSeriesHeaders(EncodeSeriesHeaders(s, headers)); err != nil || s2 != s || !maps.Equal(headers, headers2) {
				t.Errorf("%+v and %v came back as %+v and %v, %v", s, headers, s2, headers2, err)
			}
		}
		if b, ok := DecodeBooking(data); ok {
			if again, _ := DecodeBooking(EncodeBooking(b)); again != b {
				t.Errorf("%+v came back as %+v", b, again)
			}
		}
		if r, err := DecodeRecord(data); err == nil && !PeekDue(data).Equal(r.At) || err != nil && !bytes.Equal(r.Payload, data) {
			t.Errorf("got %+v, %v", r, err)
		}
	})
}

func roundTrip[T any](t *testing.T, data []byte, decode func([]byte) (T, error), encode func(T) []byte) {
	first, err := decode(data)
	if err != nil {
		return
	}
	if len(data) > 0 && data[0] != version && !IsSeries(data) {
		t.Errorf("version %d was read as %+v", data[0], first)
	}
	if second, err := decode(encode(first)); err != nil || !reflect.DeepEqual(first, second) {
		t.Errorf("%+v came back as %+v, %v", first, second, err)
	}
}
