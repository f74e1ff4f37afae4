package rocketlevels

import (
	"maps"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/codec"
)

// The model numbers the generations, and has a key if it was added in one of the last two.
func TestRepeatFilterAgainstAModel(t *testing.T) {
	const keys = 20
	steps := []time.Duration{0, time.Second, time.Minute, generationAge, generationAge + 1}
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		var filter repeatFilter
		now := time.Unix(0, 0)
		addedIn, generation, began := map[hopKey]int{}, 0, time.Time{}
		for step := range 300 {
			now = now.Add(steps[random.IntN(len(steps))])
			key := hopKey{identity: random.Uint64N(keys)}
			if _, known := addedIn[key]; random.IntN(4) == 0 {
				filter.forget(key)
				delete(addedIn, key)
			} else if !known {
				filter.add(key, now)
				if now.Sub(began) > generationAge {
					generation, began = generation+1, now
				}
				addedIn[key] = generation
				maps.DeleteFunc(addedIn, func(_ hopKey, in int) bool { return in < generation-1 })
			}
			for identity := range uint64(keys) {
				key := hopKey{identity: identity}
				if _, want := addedIn[key]; filter.has(key) != want {
					t.Fatalf("seed %d, step %d: it should have %v: %t", seed, step, key, want)
				}
			}
		}
	}
}

func TestRepeatFilterKeepsTwoGenerationsOfABurst(t *testing.T) {
	const added = 2*generationSize + 1
	var filter repeatFilter
	now := time.Now()
	for identity := range uint64(added) {
		filter.add(hopKey{identity: identity}, now)
	}
	for identity := range uint64(added) {
		if want := identity >= generationSize; filter.has(hopKey{identity: identity}) != want {
			t.Fatalf("it should have key %d of %d: %t", identity, added, want)
		}
	}
}

func TestWhatCountsAsARepeat(t *testing.T) {
	key := func(identity uint64, requeues, hop uint32, lastHop bool) hopKey {
		return hopKeyOf(&entry{Envelope: codec.Envelope{Identity: identity, Requeues: requeues, Hop: hop}, lastHop: lastHop})
	}
	for name, c := range map[string]struct {
		a, b     hopKey
		isRepeat bool
	}{
		"the same hop":                   {key(1, 0, 2, false), key(1, 0, 2, false), true},
		"the last hop, by another way":   {key(1, 0, 2, true), key(1, 0, 7, true), true},
		"the next hop":                   {key(1, 0, 2, false), key(1, 0, 3, false), false},
		"a hop that has become the last": {key(1, 0, 0, false), key(1, 0, 0, true), false},
		"a retry":                        {key(1, 0, 2, true), key(1, 1, 2, true), false},
		"another task":                   {key(1, 0, 2, true), key(2, 0, 2, true), false},
	} {
		if (c.a == c.b) != c.isRepeat {
			t.Errorf("%s should be a repeat: %t", name, c.isRepeat)
		}
	}
}

// The journal drops one of two rivals, and it may be the other one.
func TestRivalsOfASeriesAreNoRepeats(t *testing.T) {
	now := time.Now()
	r := backend.Record{ID: "report", Repeat: "@every 1s", Start: now, At: now, FirstAt: now, Attempt: 1}
	pulled := func(rival uint64) decodedMessage {
		stamp := codec.Stamp{Since: now, Lineage: codec.Lineage{Turn: 2, Copy: rival}}
		envelope := codec.Envelope{Identity: 7, Requeues: 1, Record: backend.AppendRecord(codec.AppendStamp(nil, stamp), r)}
		return decodedMessage{entries: decodeEntries("q", codec.EncodeEnvelopes([]codec.Envelope{envelope}))}
	}
	if got := newLedger().add(newCursor(0), []decodedMessage{pulled(1), pulled(2), pulled(1)}, 3, time.Second); len(got) != 2 {
		t.Errorf("%d tasks were kept, want each rival once", len(got))
	}
}
