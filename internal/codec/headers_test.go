package codec

import (
	"maps"
	"testing"

	"pgregory.net/rapid"
)

func TestHeadersComeBackWholeOrNotAtAll(t *testing.T) {
	text := rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) string { return string(b) })
	rapid.Check(t, func(t *rapid.T) {
		headers := rapid.MapOf(text, text).Draw(t, "headers")
		data := EncodeHeaders(headers)
		if got, err := DecodeHeaders(data); err != nil || !maps.Equal(got, headers) {
			t.Fatalf("got %q, %v", got, err)
		}
		for n := 1; n < len(data); n++ {
			if got, err := DecodeHeaders(data[:n]); err == nil {
				t.Fatalf("the first %d bytes decoded as %q", n, got)
			}
		}
	})
}

func TestHeadersFormat(t *testing.T) {
	if got, want := string(EncodeHeaders(map[string]string{"b": "", "a": "xy"})), "\x01\x02\x01a\x02xy\x01b\x00"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
