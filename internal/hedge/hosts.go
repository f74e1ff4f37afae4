package hedge

import (
	"context"
	"slices"
	"sync/atomic"
)

// Hosts remembers which of some hosts gave the last final answer.
type Hosts struct {
	all       []string
	favourite atomic.Int64
}

// NewHosts begins with the host at index first.
func NewHosts(all []string, first int) *Hosts {
	h := &Hosts{all: slices.Clone(all)}
	h.favourite.Store(int64(first))
	return h
}

// InOrder returns them all, the favourite first.
func (h *Hosts) InOrder() []string {
	first := h.favourite.Load()
	return slices.Concat(h.all[first:], h.all[:first])
}

// Among runs the race from the favourite, and makes the winner the next one.
func (r Race[T]) Among(ctx context.Context, h *Hosts) (T, error) {
	a := r.Run(ctx, h.InOrder())
	if a.Verdict == Final {
		h.favourite.Store(int64(slices.Index(h.all, a.Host)))
	}
	return a.Value, a.Err
}

// Pass makes the next host the favourite.
func (h *Hosts) Pass() { h.favourite.Store((h.favourite.Load() + 1) % int64(len(h.all))) }
