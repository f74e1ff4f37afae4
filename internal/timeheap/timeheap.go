// Package timeheap orders values by time, and by arrival where times are equal.
package timeheap

import (
	"container/heap"
	"time"
)

// An Entry is a value's place in a Heap.
type Entry[T any] struct {
	Value T
	At    time.Time

	arrival uint64
	index   int
}

// A Heap yields its earliest entry first. The zero value is empty and ready.
type Heap[T any] struct {
	entries  entries[T]
	arrivals uint64
}

// Len is the number of entries.
func (h *Heap[T]) Len() int { return len(h.entries) }

// Push adds a value.
func (h *Heap[T]) Push(at time.Time, value T) *Entry[T] {
	h.arrivals++
	e := &Entry[T]{Value: value, At: at, arrival: h.arrivals}
	heap.Push(&h.entries, e)
	return e
}

// First returns the earliest entry, or nil.
func (h *Heap[T]) First() *Entry[T] {
	if len(h.entries) == 0 {
		return nil
	}
	return h.entries[0]
}

// PopDue removes and returns the earliest value, if its time is not after now.
func (h *Heap[T]) PopDue(now time.Time) (value T, ok bool) {
	first := h.First()
	if first == nil || first.At.After(now) {
		return value, false
	}
	h.Remove(first)
	return first.Value, true
}

// Remove takes out an entry that is in the heap.
func (h *Heap[T]) Remove(e *Entry[T]) { heap.Remove(&h.entries, e.index) }

type entries[T any] []*Entry[T]

func (s *entries[T]) Len() int { return len(*s) }

func (s *entries[T]) Less(i, j int) bool {
	a, b := (*s)[i], (*s)[j]
	if order := a.At.Compare(b.At); order != 0 {
		return order < 0
	}
	return a.arrival < b.arrival
}

func (s *entries[T]) Swap(i, j int) {
	e := *s
	e[i], e[j] = e[j], e[i]
	e[i].index, e[j].index = i, j
}

func (s *entries[T]) Push(x any) {
	e, _ := x.(*Entry[T])
	e.index = len(*s)
	*s = append(*s, e)
}

func (s *entries[T]) Pop() any {
	last := len(*s) - 1
	e := (*s)[last]
	(*s)[last] = nil
	*s = (*s)[:last]
	return e
}
