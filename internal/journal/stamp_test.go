package journal

import (
	"bytes"
	"encoding/hex"
	"reflect"
	"testing"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/codec"
)

var (
	record = backend.Record{Queue: "q", ID: "order-42", Payload: []byte("p"), At: time.Unix(2, 0), FirstAt: time.Unix(1, 0), Attempt: 3}
	stamp  = Stamp{key: keyOf("order-42"), stored: codec.Stamp{
		Version: codec.Version{1, 2, 3, 4, 5, 6, 7, 8}, State: codec.Found, Log: 9, Through: 300, Since: time.UnixMilli(10),
	}}
)

// What is stored must stay readable by every later release.
func TestStoredFormats(t *testing.T) {
	plain := backend.AppendRecord(nil, record)
	if got := Encode(record, nil); !bytes.Equal(got, plain) {
		t.Errorf("a task with no stamp is %x, want format 1", got)
	}
	stored := Encode(record, &stamp)
	if got, want := hex.EncodeToString(stored), "02"+"0102030405060708"+"02"+"09"+"ac02"+"0a"+hex.EncodeToString(plain); got != want {
		t.Errorf("a stamped task is %s, want %s", got, want)
	}
	if got, s, err := Decode("q", stored); err != nil || !reflect.DeepEqual(*s, stamp) || !bytes.Equal(Encode(got, nil), plain) {
		t.Errorf("it is read as %+v, %+v, %v", got, s, err)
	}
	entry := codec.EncodeJournalEntry(codec.JournalEntry{WrittenAt: time.UnixMilli(10), Void: true, Marks: []codec.Mark{stamp.mark()}})
	if got, want := hex.EncodeToString(entry), "01"+"000000000000000a"+"01"+"3bf8b157c4238eefe5ae4a66"+"0102030405060708"; got != want {
		t.Errorf("an entry is %s, want %s", got, want)
	}
}

func FuzzDecode(f *testing.F) {
	stored := Encode(record, &stamp)
	for end := range stored {
		f.Add(stored[:end])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if r, s, err := Decode("q", data); err != nil && (s != nil || !bytes.Equal(r.Payload, data)) {
			t.Errorf("%x is refused, and kept as %x", data, r.Payload)
		}
		if entry, err := codec.DecodeJournalEntry(data); err != nil && len(entry.Marks) > 0 {
			t.Errorf("%x is refused, and has marks", data)
		}
	})
}
