// Package wheel is a hierarchical timing wheel with a tick of one microsecond.
//
// It is passive: it has no goroutine and reads no clock. Its owner hands it the
// time, and sleeps until Next. It is not safe for concurrent use.
package wheel

import (
	"math"
	"math/bits"
	"time"
)

// A tick is written in digits of six bits. A timer waits at the level of the
// highest digit in which its tick differs from the present, in that digit's
// slot. When the present reaches the slot, its timers move to lower levels.
const (
	digitBits = 6
	slots     = 1 << digitBits
	levels    = (63 + digitBits - 1) / digitBits

	dueList = levels * slots
	parked  = dueList + 1

	// Nodes come in chunks, so that growing copies nothing.
	chunkSize = 1 << 10
)

// A Handle names a timer from Add until Remove. It is never zero.
type Handle uint32

// Nodes link by handle, and so hold no pointer for the garbage collector to scan.
type node[T any] struct {
	value      T
	tick       int64
	next, prev Handle
	list       uint16
}

// A Wheel holds timers, each with a value. The zero value is empty and ready.
type Wheel[T any] struct {
	now      int64
	heads    [dueList + 1]Handle // of circular lists
	occupied [levels + 1]uint64

	chunks []*[chunkSize]node[T]
	last   Handle // the highest in use so far
	free   Handle
	count  int
}

// Len is the number of timers, parked ones included.
func (w *Wheel[T]) Len() int { return w.count }

// Add returns a new timer, which is parked until it is Set.
func (w *Wheel[T]) Add(value T) Handle {
	h := w.free
	if h != 0 {
		w.free = w.node(h).next
	} else {
		w.last++
		h = w.last
		if int(h/chunkSize) == len(w.chunks) {
			w.chunks = append(w.chunks, new([chunkSize]node[T]))
		}
	}
	*w.node(h) = node[T]{value: value, list: parked}
	w.count++
	return h
}

// Value returns a timer's value. For a timer that has been removed it is zero, or
// that of a later timer with the same handle.
func (w *Wheel[T]) Value(h Handle) *T { return &w.node(h).value }

// Set makes a timer due at a time, which is rounded up to the tick.
func (w *Wheel[T]) Set(h Handle, at time.Time) {
	w.Park(h)
	w.node(h).tick = at.Add(time.Microsecond - 1).UnixMicro()
	w.place(h)
}

// Remove deletes a timer.
func (w *Wheel[T]) Remove(h Handle) {
	w.Park(h)
	*w.node(h) = node[T]{next: w.free, list: parked}
	w.free = h
	w.count--
}

// Park keeps a timer from falling due.
func (w *Wheel[T]) Park(h Handle) {
	n := w.node(h)
	switch {
	case n.list == parked:
		return
	case n.next == h:
		w.heads[n.list] = 0
		w.occupied[n.list/slots] &^= 1 << (n.list % slots)
	case w.heads[n.list] == h:
		w.heads[n.list] = n.next
	}
	w.node(n.prev).next, w.node(n.next).prev = n.next, n.prev
	n.list = parked
}

// Next returns when Pop should next be called, which is no later than the tick
// of the earliest timer; or false if none is set.
func (w *Wheel[T]) Next() (time.Time, bool) {
	if w.heads[dueList] != 0 {
		return time.UnixMicro(w.now), true
	}
	list, start, ok := w.nextBucket()
	if !ok {
		return time.Time{}, false
	}
	// To wake at the start of each level's bucket would cost more than to read a short list.
	const short = 16
	head, earliest := w.heads[list], int64(math.MaxInt64)
	for h, n := head, 0; n < short; n++ {
		earliest = min(earliest, w.node(h).tick)
		if h = w.node(h).next; h == head {
			return time.UnixMicro(earliest), true
		}
	}
	return time.UnixMicro(start), true
}

// Pop parks and returns a timer that is due by now, or zero.
func (w *Wheel[T]) Pop(now time.Time) Handle {
	tick := max(0, now.UnixMicro())
	if tick < w.now { // the clock was set back
		w.now = tick
		for list := range w.heads {
			w.spill(list)
		}
	}
	for w.heads[dueList] == 0 {
		list, start, ok := w.nextBucket()
		if !ok || start > tick {
			w.now = tick
			return 0
		}
		w.now = start
		w.spill(list)
	}
	h := w.heads[dueList]
	w.Park(h)
	return h
}

func (w *Wheel[T]) node(h Handle) *node[T] { return &w.chunks[h/chunkSize][h%chunkSize] }

// nextBucket relies on every occupied slot being ahead of the present.
func (w *Wheel[T]) nextBucket() (list int, start int64, ok bool) {
	for level, occupied := range w.occupied[:levels] {
		if occupied != 0 {
			slot, shift := bits.TrailingZeros64(occupied), level*digitBits
			return level*slots + slot, (w.now>>shift&^(slots-1) | int64(slot)) << shift, true
		}
	}
	return 0, 0, false
}

// spill places anew each timer of a list.
func (w *Wheel[T]) spill(list int) {
	h := w.heads[list]
	if h == 0 {
		return
	}
	w.heads[list] = 0
	w.occupied[list/slots] &^= 1 << (list % slots)
	w.node(w.node(h).prev).next = 0
	for h != 0 {
		next := w.node(h).next
		w.place(h)
		h = next
	}
}

func (w *Wheel[T]) place(h Handle) {
	n := w.node(h)
	n.list = dueList
	if n.tick > w.now {
		level := (bits.Len64(uint64(n.tick^w.now)) - 1) / digitBits
		n.list = uint16(level*slots) + uint16(n.tick>>(level*digitBits)%slots)
	}
	head := w.heads[n.list]
	if head == 0 {
		w.heads[n.list], n.next, n.prev = h, h, h
		w.occupied[n.list/slots] |= 1 << (n.list % slots)
		return
	}
	first := w.node(head)
	n.next, n.prev = head, first.prev
	w.node(first.prev).next, first.prev = h, h
}
