package redisexpiry

import (
	"math/rand/v2"
	"slices"
	"sync"
)

// A ticket names a claim. One that fails is made again with the same ticket, which
// recovers the tasks if only the answer was lost.
type ticket struct {
	sequence
	token      uint64
	most       int // that it can have taken
	passedOver bool
}

// tickets has one for each claim that a consumer has had in flight at once.
type tickets struct {
	mu           sync.Mutex
	failed, free []ticket
}

// get returns a ticket for a claim of up to limit tasks. A failed claim's waits one turn for a
// limit as large as its own, since the worker gets that room back only as the claim ends.
func (ts *tickets) get(limit int) (t ticket) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	switch i := slices.IndexFunc(ts.failed, func(t ticket) bool { return t.most <= limit || t.passedOver }); {
	case i >= 0:
		t = ts.failed[i]
		ts.failed = slices.Delete(ts.failed, i, i+1)
		t.most, t.passedOver = max(t.most, limit), false
		return t
	case len(ts.free) > 0:
		t, ts.free = ts.free[len(ts.free)-1], ts.free[:len(ts.free)-1]
	default:
		t = ticket{sequence: newSequence(), token: rand.Uint64()}
	}
	for i := range ts.failed {
		ts.failed[i].passedOver = true
	}
	t.most = limit
	return t
}

// put returns how many claims are still to be made again.
func (ts *tickets) put(t ticket, err error) (failed int) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if err != nil {
		ts.failed = append(ts.failed, t)
	} else {
		t.serial++
		t.token++
		ts.free = append(ts.free, t)
	}
	return len(ts.failed)
}
