package kafkawheel

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/codec"
)

const seriesID = "series"

// A modelTask is what an ID should come to.
type modelTask struct {
	rule, payload string
	due           time.Time
}

// A seriesModel is a rapid.StateMachine for one ID that is mostly a series: a partition's log,
// its owner's index, and the task that the two should come to.
type seriesModel struct {
	log    indexModel
	task   *modelTask // nil if there is none; only a replacement makes a new one
	writes uint64     // of producers

	listedRank   int64
	listedWrites uint64
}

func (m *seriesModel) newKey(r backend.Record) []byte {
	m.log.versions++
	return keyOf(cmp.Or(uint64(kindOf(r)), m.log.versions<<familyShift)|m.log.versions, []byte(seriesID))
}

func (m *seriesModel) put(t *rapid.T, rule string, ifExists backend.IfExists) {
	m.writes++
	due, payload := modelDue.Draw(t, "due"), fmt.Sprint(m.writes)
	r := backend.Record{ID: seriesID, Payload: []byte(payload), At: due, FirstAt: due, Start: due, Attempt: 1, Repeat: rule, IfExists: ifExists}
	m.log.append(message{m.newKey(r), entryOf(-1, r)})
	if m.task != nil && rule != "" && rule == m.task.rule && ifExists == 0 {
		m.task.payload = payload
	} else {
		m.task = &modelTask{rule, payload, due}
	}
}

func (m *seriesModel) cancel(origin int64) {
	m.log.append(message{m.newKey(backend.Record{}), codec.AppendEntry(nil, codec.Entry{Origin: origin})})
}

func (m *seriesModel) Write(t *rapid.T) {
	switch kind := rapid.SampledFrom([]string{"@daily", "@daily", "@daily", "@daily", "@hourly", "", "move", "cancel", "remove"}).Draw(t, "kind"); kind {
	case "move":
		m.put(t, "@daily", backend.Replace)
	case "cancel":
		m.cancel(-1)
		m.task, m.writes = nil, m.writes+1
	case "remove":
		if m.listedWrites == 0 {
			return
		}
		m.cancel(m.listedRank)
		if m.listedWrites == m.writes {
			m.task = nil
		}
		m.listedWrites = 0
	default:
		m.put(t, kind, 0)
	}
}

func (m *seriesModel) writeSome(t *rapid.T) {
	for range rapid.IntRange(0, 3).Draw(t, "writes") {
		m.Write(t)
	}
}

// List takes the token for a later Remove.
func (m *seriesModel) List(t *rapid.T) {
	if m.task == nil {
		t.Skip()
	}
	x := m.log.replay()
	m.listedRank, m.listedWrites = x.rankOf(x.byID[x.digestOf([]byte(seriesID), true)]), m.writes
}

func (m *seriesModel) messageOf(t *rapid.T, e entry) message {
	i := slices.IndexFunc(m.log.log, func(l storedMessage) bool { return l.offset == e.offset-1 })
	if i < 0 {
		t.Fatalf("the index names offset %d, which the log lacks", e.offset-1)
	}
	return m.log.log[i].message
}

// claim returns the key, rank and record that a refreshed claim has.
func (m *seriesModel) claim(t *rapid.T, x *index) (r ref, key []byte, rank int64, _ backend.Record) {
	timer := x.byID[x.digestOf([]byte(seriesID), true)]
	if timer == 0 {
		t.Fatalf("the index lacks %+v", *m.task)
	}
	stored := m.messageOf(t, *x.timers.Value(timer))
	record, err := decode("", stored)
	if amendment, ok := x.amendments[timer]; ok && err == nil {
		record, err = amended(record, m.messageOf(t, amendment))
	}
	if err != nil {
		t.Fatalf("%v, for %+v", err, *m.task)
	}
	return x.refOf(timer), stored.key, x.rankOf(timer), record
}

// Run ends an occurrence. Producers write during it, and between the owner's decision and its messages.
func (m *seriesModel) Run(t *rapid.T) {
	x, task := m.log.index, m.task
	if task == nil {
		t.Skip()
	}
	r, key, rank, record := m.claim(t, x)
	x.claimed[r] = false
	defer delete(x.claimed, r)
	m.writeSome(t)
	if holds := m.task == task; x.claimed[r] == holds || x.isCurrent(r) != holds {
		t.Fatalf("the claim should hold: %t, but is displaced: %t", holds, x.claimed[r])
	} else if !holds {
		return
	}
	tombstones := m.tombstones()
	m.writeSome(t)
	for _, tombstone := range tombstones {
		m.log.append(tombstone)
	}
	record.At = modelDue.Draw(t, "next")
	m.log.append(message{key, entryOf(rank, record)})
	x.tombstonesWritten(tombstones)
	task.due = record.At
}

// tombstones takes out the order of the maps, so that a seed repeats a run.
func (m *seriesModel) tombstones() []message {
	x := m.log.index
	tombstones := x.owedTombstones(true)
	slices.SortStableFunc(tombstones[:len(x.losers)], func(a, b message) int {
		if x.losers[string(a.key)] != x.losers[string(b.key)] {
			return cmp.Compare(x.losers[string(a.key)], x.losers[string(b.key)])
		}
		return slices.Compare(a.key, b.key)
	})
	return tombstones
}

// Collect writes the tombstones that are owed, or the first few as in a crash.
func (m *seriesModel) Collect(t *rapid.T) {
	tombstones := m.tombstones()
	for _, tombstone := range tombstones[:rapid.IntRange(0, len(tombstones)).Draw(t, "count")] {
		m.log.append(tombstone)
	}
}

func (m *seriesModel) Compact(t *rapid.T)     { m.log.Compact(t) }
func (m *seriesModel) ChangeOwner(t *rapid.T) { m.log.ChangeOwner(t) }

func (m *seriesModel) Check(t *rapid.T) {
	for name, x := range map[string]*index{"owner": m.log.index, "replay": m.log.replay()} {
		if _, set := x.timers.Next(); set != (m.task != nil) {
			t.Fatalf("the %s has a timer: %t, for %+v", name, set, m.task)
		} else if !set {
			continue
		}
		r, key, _, got := m.claim(t, x)
		if got.Repeat != m.task.rule || string(got.Payload) != m.task.payload || !x.dueOf(r).Equal(m.task.due) {
			t.Fatalf("the %s has %+v, want %+v", name, got, *m.task)
		}
		if _, doomed := x.losers[string(key)]; doomed {
			t.Fatalf("the %s would erase the task", name)
		}
	}
}

func TestIndexOfASeriesAgainstAModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &seriesModel{log: indexModel{index: newIndex(modelBudget)}}
		t.Repeat(rapid.StateMachineActions(m))
		for _, tombstone := range m.tombstones() {
			m.log.append(tombstone)
		}
		m.log.compact(m.log.end, true)
		m.Check(t)
		if x := m.log.index; len(m.log.log) != x.timers.Len()+len(x.amendments) || len(x.barriers) > 0 {
			t.Fatalf("%d messages and %d barriers are left of %+v", len(m.log.log), len(x.barriers), m.task)
		}
	})
}

// The due time is not checked, since such a replay may take it from another declaration.
func TestSeriesOutlivesAReplayAcrossACompaction(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &seriesModel{log: indexModel{index: newIndex(modelBudget)}}
		t.Repeat(rapid.StateMachineActions(m))
		m.log.ChangeOwnerDuringCompaction(t)
		for _, tombstone := range m.tombstones() {
			m.log.append(tombstone)
		}
		if x := m.log.index; m.task != nil {
			r, _, _, _ := m.claim(t, x)
			m.task.due = x.dueOf(r)
		}
		m.Check(t)
	})
}

func declaration(serial uint64, origin int64, due time.Time) message {
	r := backend.Record{ID: seriesID, At: due, FirstAt: due, Start: due, Attempt: 1, Repeat: "@daily"}
	return message{keyOf(uint64(kindOf(r))|serial, []byte(seriesID)), entryOf(origin, r)}
}

func TestIndexNeverLosesAnAmendment(t *testing.T) {
	due := modelNow.Add(time.Second)
	series, amendment := declaration(1, -1, modelNow), declaration(2, -1, due)
	for name, test := range map[string]struct {
		last   message
		offset int64
		owed   []string
	}{
		"whose series is erased":      {message{key: series.key}, 1, nil},
		"that another worker has run": {declaration(2, 1, due), 2, []string{string(series.key)}},
	} {
		x := indexOf(series, amendment, test.last)
		timer := x.timers.Pop(due)
		if timer == 0 || x.refOf(timer).offset != test.offset || len(x.amendments) > 0 {
			t.Fatalf("an amendment %s has not become the task", name)
		}
		if r := x.refOf(timer); !x.bodies.has(r) && !slices.Contains(x.upcoming, x.withDue(r)) {
			t.Errorf("the body of an amendment %s is neither kept nor to be fetched", name)
		}
		if owed := sortedKeys(x.owedTombstones(true)); !slices.Equal(owed, test.owed) {
			t.Errorf("after an amendment %s, tombstones are owed for %q", name, owed)
		}
	}
}

func TestIndexOwesTheTombstonesOfLosersByRank(t *testing.T) {
	var log []message
	for i := range uint64(50) {
		log = append(log, taskMessage(50-i, "a", -1, modelNow))
	}
	if !slices.EqualFunc(indexOf(log...).owedTombstones(true), log[:49], func(a, b message) bool { return slices.Equal(a.key, b.key) }) {
		t.Error("the tombstones are in another order than their versions")
	}
}

// A series is found again by these bits, so they never change.
func TestFamilyOfASeriesIsPartOfTheFormat(t *testing.T) {
	if got := kindOf(backend.Record{ID: "report", Repeat: "@daily"}).newVersion() >> 31; got != 0x1cadb9ad {
		t.Errorf("got %#x", got)
	}
}

// The cleaner removes the cancel after the replay has read the series that it ended.
func TestReplayAcrossACompactionKeepsASeriesThatWasDeclaredAnew(t *testing.T) {
	at := modelNow.Add(time.Hour)
	ended, live, amendment := declaration(1, -1, at), declaration(2, -1, at), declaration(3, -1, at)
	x := indexOf(ended)
	for i, m := range []message{
		live, amendment, {key: ended.key}, {key: keyOf(77, []byte(seriesID))}, declaration(2, 3, at.Add(time.Hour)), {key: amendment.key},
	} {
		x.apply(int64(2+i), m, modelNow)
	}
	if owed := sortedKeys(x.owedTombstones(true)); len(owed) > 0 || len(x.byID) != 1 {
		t.Errorf("there are %d tasks, and tombstones are owed for %q; want the series, and none", len(x.byID), owed)
	}
}
