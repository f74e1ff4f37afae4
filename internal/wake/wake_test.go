package wake

import "testing"

func TestSignalsAreKeptAndCountAsOne(t *testing.T) {
	s := NewSignal()
	for sent := range 4 {
		for range sent {
			s.Send()
		}
		received := 0
		for ; len(s) > 0; received++ {
			<-s
		}
		if received != min(sent, 1) {
			t.Errorf("%d signals woke the receiver %d times", sent, received)
		}
	}
}
