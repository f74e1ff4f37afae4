package kafkawheel

import (
	"bytes"
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/codec"
)

var (
	modelNow = time.Unix(1_800_000_000, 0)
	modelIDs = rapid.SampledFrom([]string{"a", "b", "c"})
	modelDue = rapid.Map(rapid.SampledFrom([]time.Duration{-time.Hour, 0, time.Second, horizon, horizon + time.Second, time.Hour}), modelNow.Add)
)

const modelBudget = 400 // bytes, which two bodies use up

// A pendingTask is the latest message of the version that should run.
type pendingTask struct {
	storedMessage
	due time.Time
}

// An indexModel is a rapid.StateMachine: a partition's log, its owner's index, and
// a plain map of what the two should come to.
type indexModel struct {
	log      []storedMessage
	end      int64
	versions uint64
	index    *index
	pending  map[string]pendingTask
}

func (m *indexModel) append(next message) storedMessage {
	l := storedMessage{m.end, next}
	m.log, m.end = append(m.log, l), m.end+1
	m.index.apply(l.offset, next, modelNow)
	return l
}

// write schedules or cancels, as a producer does.
func (m *indexModel) write(t *rapid.T, id string) {
	m.versions++
	key := keyOf(m.versions, []byte(id))
	if rapid.IntRange(0, 2).Draw(t, "kind") == 0 {
		m.append(message{key, codec.AppendEntry(nil, codec.Entry{Origin: -1})})
		delete(m.pending, id)
		return
	}
	due := modelDue.Draw(t, "due")
	m.pending[id] = pendingTask{m.append(message{key, entryOf(-1, backend.Record{At: due, FirstAt: due, Attempt: 1})}), due}
}

func (m *indexModel) Write(t *rapid.T) { m.write(t, modelIDs.Draw(t, "id")) }

// Settle ends a run. A producer's write may get into the log between the owner's
// decision and its messages.
func (m *indexModel) Settle(t *rapid.T) {
	id := modelIDs.Draw(t, "id")
	task, ok := m.pending[id]
	if !ok {
		t.Skip()
	}
	x := m.index
	r := x.refOf(x.byID[x.digestOf([]byte(id), true)])
	x.claimed[r] = false
	outcome, due := message{key: task.key}, modelDue.Draw(t, "due")
	if rapid.Bool().Draw(t, "retry") {
		outcome.value = entryOf(x.timers.Value(r.timer).rank, backend.Record{At: due, FirstAt: due, Attempt: 2})
	}
	tombstones, overtaken := x.owedTombstones(true), rapid.Bool().Draw(t, "overtaken")
	if overtaken {
		m.write(t, id)
	}
	for _, tombstone := range tombstones {
		m.append(tombstone)
	}
	written := m.append(outcome)
	x.tombstonesWritten(tombstones)
	if x.claimed[r] != overtaken || x.isCurrent(r) {
		t.Fatalf("the claim is displaced: %t, and still holds its task: %t", x.claimed[r], x.isCurrent(r))
	}
	delete(x.claimed, r)
	switch {
	case overtaken:
	case outcome.value == nil:
		delete(m.pending, id)
	default:
		m.pending[id] = pendingTask{written, due}
	}
}

// Collect writes the tombstones that are owed, or the first few as in a crash.
func (m *indexModel) Collect(t *rapid.T) {
	tombstones := m.sortedTombstones()
	for _, tombstone := range tombstones[:rapid.IntRange(0, len(tombstones)).Draw(t, "count")] {
		m.append(tombstone)
	}
}

// sortedTombstones takes out the order of the maps, so that a seed repeats a run.
func (m *indexModel) sortedTombstones() []message {
	tombstones, byKey := m.index.owedTombstones(true), func(a, b message) int { return bytes.Compare(a.key, b.key) }
	slices.SortFunc(tombstones[:len(m.index.losers)], byKey)
	slices.SortFunc(tombstones[len(m.index.losers):], byKey)
	return tombstones
}

func (m *indexModel) Compact(t *rapid.T) {
	m.compact(rapid.Int64Range(0, m.end).Draw(t, "below"), rapid.Bool().Draw(t, "tombstones too"))
}

func (m *indexModel) compact(below int64, tombstonesToo bool) {
	latest := map[string]int64{}
	for _, l := range m.log {
		if l.offset < below {
			latest[string(l.key)] = l.offset
		}
	}
	m.log = slices.DeleteFunc(m.log, func(l storedMessage) bool {
		return l.offset < below && (l.offset != latest[string(l.key)] || l.value == nil && tombstonesToo)
	})
}

func (m *indexModel) ChangeOwner(*rapid.T) { m.index = m.replay() }

// ChangeOwnerDuringCompaction reads the log's start before a compaction, and the rest after it.
// Tombstones outlast a replay.
func (m *indexModel) ChangeOwnerDuringCompaction(t *rapid.T) {
	m.index = newIndex(modelBudget)
	read := func(from, to int64) {
		for _, l := range m.log {
			if from <= l.offset && l.offset < to {
				m.index.apply(l.offset, l.message, modelNow)
			}
		}
	}
	reached := rapid.Int64Range(0, m.end).Draw(t, "reached")
	read(0, reached)
	m.compact(rapid.Int64Range(reached, m.end).Draw(t, "below"), false)
	read(reached, m.end)
}

func (m *indexModel) replay() *index {
	x := newIndex(modelBudget)
	for _, l := range m.log {
		x.apply(l.offset, l.message, modelNow)
	}
	return x
}

func (m *indexModel) Check(t *rapid.T) {
	replayed := m.replay()
	for _, x := range []*index{m.index, replayed} {
		bodyBytes, bodies := 0, 0
		for id, task := range m.pending {
			timer := x.byID[x.digestOf([]byte(id), true)]
			if timer == 0 || x.refOf(timer).offset != task.offset || !x.dueOf(x.refOf(timer)).Equal(task.due) {
				t.Fatalf("the index does not have %q from offset %d", id, task.offset)
			}
			if body, kept := x.bodies.byOffset[task.offset]; kept {
				bodyBytes, bodies = bodyBytes+body.size(), bodies+1
				if !bytes.Equal(body.value, task.value) || task.due.Sub(modelNow) > horizon {
					t.Fatalf("the body of %q is another's, or was kept too soon", id)
				}
			}
		}
		if x.bodies.bytes != bodyBytes || len(x.bodies.byOffset) != bodies || bodies > 2 {
			t.Fatalf("%d bodies count as %d bytes; the pending tasks have %d of %d", len(x.bodies.byOffset), x.bodies.bytes, bodies, bodyBytes)
		}
	}

	// Timers fire for pending tasks alone: when they are due, or come within the horizon.
	want := map[int64]time.Time{}
	for _, task := range m.pending {
		want[task.offset] = task.due
		if task.due.Sub(modelNow) > horizon {
			want[task.offset] = task.due.Add(-horizon)
		}
	}
	for _, now := range append(slices.SortedFunc(maps.Values(want), time.Time.Compare), modelNow.Add(24*time.Hour)) {
		for timer := replayed.timers.Pop(now); timer != 0; timer = replayed.timers.Pop(now) {
			offset := replayed.refOf(timer).offset
			if !want[offset].Equal(now) {
				t.Fatalf("the timer of offset %d fired at %v, want %v", offset, now, want[offset])
			}
			delete(want, offset)
		}
	}
	if len(want) > 0 {
		t.Fatalf("no timer fired for %v", want)
	}
}

func TestIndexAgainstAModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &indexModel{index: newIndex(modelBudget), pending: map[string]pendingTask{}}
		t.Repeat(rapid.StateMachineActions(m))
		for _, tombstone := range m.sortedTombstones() {
			m.append(tombstone)
		}
		m.compact(m.end, true)
		if len(m.log) != len(m.pending) || m.index.timers.Len() != len(m.pending) {
			t.Fatalf("%d messages and %d entries are left of %d pending tasks", len(m.log), m.index.timers.Len(), len(m.pending))
		}
	})
}

// lateRetry is a log in which a task's retry comes after its cancel has been collected.
func lateRetry(due time.Time) []message {
	task, cancel, record := keyOf(1, []byte("late")), keyOf(2, []byte("late")), backend.Record{At: due, FirstAt: due, Attempt: 1}
	return []message{
		{task, entryOf(-1, record)}, {cancel, codec.AppendEntry(nil, codec.Entry{Origin: -1})}, {key: task}, {key: cancel}, {task, entryOf(0, record)},
	}
}

func TestRetryFromAnotherWorkerLosesToACancelThatHasGone(t *testing.T) {
	for name, test := range map[string]struct {
		runningElsewhere map[int64]bool
		replaced         int // versions of another task, before the retry lands
	}{
		"soon, from any worker":           {nil, supersededKept},
		"at any time, if it was declared": {map[int64]bool{0: true}, 10 * supersededKept},
	} {
		m, log := &indexModel{index: newIndex(modelBudget)}, lateRetry(modelNow)
		x, retry := m.index, log[len(log)-1]
		x.runningElsewhere = test.runningElsewhere
		for _, next := range log[:len(log)-1] {
			m.append(next)
		}
		for i := range uint64(test.replaced) {
			m.append(message{keyOf(10+i, []byte("other")), log[0].value})
		}
		m.append(retry)
		if _, owed := x.losers[string(retry.key)]; !owed || x.timers.Len() != 1 {
			t.Errorf("%s: %d tasks are pending, and the retry's tombstone is owed: %t", name, x.timers.Len(), owed)
		}
		if len(x.superseded) > 2*supersededKept+1 {
			t.Errorf("%s: %d superseded versions are kept", name, len(x.superseded))
		}
	}
}
