// Package wake is how tarry's goroutines sleep until there is something to do.
package wake

// A Signal wakes the one goroutine that receives from it. If that goroutine is busy,
// the signal is kept for when it next waits, and several count as one.
type Signal chan struct{}

// NewSignal returns a signal that has not been sent.
func NewSignal() Signal { return make(Signal, 1) }

// Send never blocks.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}
