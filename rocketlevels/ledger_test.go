package rocketlevels

import (
	"context"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2/primitive"
	"pgregory.net/rapid"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/codec"
	"github.com/tarry-go/tarry/internal/tarrytest"
)

type modelTenure struct{ dropped bool }

func (m *modelTenure) IsDroppd() bool { return m.dropped }

type modelPull struct {
	from             *modelTenure
	unfinished, acks int
}

// A hopID is what two copies of a task share if one repeats the other.
type hopID struct {
	identity  uint64
	turn, hop uint32
	last      bool
}

type modelTask struct {
	id   hopID
	pull *modelPull
	size int
	lost <-chan struct{}
}

// A ledgerModel is a rapid.StateMachine.
type ledgerModel struct {
	ledger   *ledger
	tenures  [2]*modelTenure
	pulls    []*modelPull
	open     map[uint64]modelTask
	seen     map[hopID]bool
	tokens   []uint64
	reviewed int // acks, as of the last review
}

func (m *ledgerModel) Pull(t *rapid.T) {
	p := &modelPull{from: rapid.SampledFrom(m.tenures[:]).Draw(t, "tenure")}
	var messages []*primitive.MessageExt
	var want []hopID
	for range rapid.IntRange(1, 3).Draw(t, "messages") {
		var legs []codec.Leg
		for range rapid.IntRange(0, 3).Draw(t, "legs") {
			leg := codec.Leg{Identity: rapid.Uint64Range(1, 6).Draw(t, "identity"), Turn: rapid.Uint32Max(1).Draw(t, "turn"), Hop: rapid.Uint32Max(2).Draw(t, "hop")}
			id, due := hopID{leg.Identity, leg.Turn, leg.Hop, false}, time.Now().Add(time.Hour)
			if rapid.Bool().Draw(t, "due") {
				id, due = hopID{leg.Identity, leg.Turn, 0, true}, time.Now()
			}
			leg.Record = codec.EncodeRecord(backend.Record{ID: "id", At: due, FirstAt: due, Attempt: 1})
			if legs = append(legs, leg); !m.seen[id] {
				m.seen[id], want = true, append(want, id)
			}
		}
		message := &primitive.MessageExt{}
		if message.Body = codec.EncodeParcel(legs); len(legs) == 0 && rapid.Bool().Draw(t, "undecodable") {
			message.Body, want = []byte("\x63future"), append(want, hopID{last: true}) // never taken for a repeat
		}
		messages = append(messages, message)
	}
	entries := m.ledger.open("queue", p.from, messages, time.Second, func() { p.acks++ })
	if len(entries) != len(want) {
		t.Fatalf("got %d tasks, want %+v", len(entries), want)
	}
	for i, e := range entries {
		if e.Identity != want[i].identity || e.Turn != want[i].turn || e.final != want[i].last || slices.Contains(m.tokens, e.token) {
			t.Fatalf("got %+v, want %+v with a new token", e, want[i])
		}
		m.open[e.token], m.tokens = modelTask{want[i], p, len(e.Record), e.pull.share.lost}, append(m.tokens, e.token)
	}
	p.unfinished, m.pulls = len(entries), append(m.pulls, p)
}

// Finish also takes tasks that are finished already, or lost.
func (m *ledgerModel) Finish(t *rapid.T) {
	if len(m.tokens) == 0 {
		t.Skip()
	}
	for _, token := range rapid.SliceOf(rapid.SampledFrom(m.tokens)).Draw(t, "tokens") {
		m.ledger.finish(token)
		if task, ok := m.open[token]; ok {
			task.pull.unfinished--
			delete(m.open, token)
		}
	}
}

// Lose takes a message queue away and gives it back. The ledger notices at a review,
// or else at the next pull, which may bring the unfinished tasks again.
func (m *ledgerModel) Lose(t *rapid.T) {
	i := rapid.IntRange(0, len(m.tenures)-1).Draw(t, "tenure")
	m.tenures[i].dropped, m.tenures[i] = true, &modelTenure{}
	m.Check(t)
	var lost []<-chan struct{}
	maps.DeleteFunc(m.open, func(_ uint64, task modelTask) bool {
		if task.pull.from.dropped {
			delete(m.seen, task.id)
			lost = append(lost, task.lost)
		}
		return task.pull.from.dropped
	})
	if rapid.Bool().Draw(t, "review") {
		m.Review(t)
	} else {
		p := &modelPull{from: m.tenures[i]}
		m.ledger.open("queue", p.from, nil, time.Second, func() { p.acks++ })
		m.pulls = append(m.pulls, p)
	}
	for _, c := range lost {
		if !isClosed(c) {
			t.Fatal("a claim was not told that it is lost")
		}
	}
}

func (m *ledgerModel) Review(t *rapid.T) {
	acks := 0
	for _, p := range m.pulls {
		acks += p.acks
	}
	if unsaved := m.ledger.review(); unsaved != (acks > m.reviewed) {
		t.Fatalf("unsaved is %t after %d more acks", unsaved, acks-m.reviewed)
	}
	m.reviewed = acks
}

func (m *ledgerModel) Check(t *rapid.T) {
	for i, p := range m.pulls {
		if p.acks > 1 || (p.acks == 1) != (p.unfinished == 0) {
			t.Fatalf("pull %d has %d unfinished tasks and %d acks", i, p.unfinished, p.acks)
		}
	}
	bytes := 0
	for _, token := range m.tokens {
		task, open := m.open[token]
		held := open && !task.pull.from.dropped
		if bytes += task.size; (m.ledger.find(token) != nil) != held || held && isClosed(task.lost) {
			t.Fatalf("task %d should be held: %t", token, held)
		}
	}
	if m.ledger.bytes != bytes || len(m.ledger.entries) != len(m.open) {
		t.Fatalf("the ledger counts %d tasks and %d bytes, want %d and %d", len(m.ledger.entries), m.ledger.bytes, len(m.open), bytes)
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func TestLedgerAgainstAModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &ledgerModel{ledger: newLedger(), tenures: [2]*modelTenure{{}, {}}, open: map[uint64]modelTask{}, seen: map[hopID]bool{}}
		t.Repeat(rapid.StateMachineActions(m))
	})
}

func TestFullLedgerWaitsForATaskToFinish(t *testing.T) {
	l, huge := newLedger(), &primitive.MessageExt{}
	huge.Body = make([]byte, maxOpenBytes)
	entries := l.open("queue", &modelTenure{}, []*primitive.MessageExt{huge}, time.Second, func() {})
	room := make(chan error)
	ctx, cancel := context.WithTimeout(t.Context(), tarrytest.Patience)
	defer cancel()
	go func() { room <- l.awaitRoom(ctx) }()
	select {
	case err := <-room:
		t.Fatalf("a full ledger did not wait (%v)", err)
	case <-time.After(20 * time.Millisecond):
	}
	l.finish(entries[0].token)
	tarrytest.Must(t, <-room)
}
