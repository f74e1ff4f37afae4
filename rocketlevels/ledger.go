package rocketlevels

import (
	"context"
	"sync"
	"time"

	"github.com/apache/rocketmq-client-go/v2/primitive"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/codec"
)

// What a worker may have pulled and not finished.
const (
	maxOpen      = 100_000
	maxOpenBytes = 64 << 20
)

// A ledger follows tasks from their pull until they are finished, and then
// acknowledges the pull. The broker keeps the oldest offset that is unfinished.
type ledger struct {
	room chan struct{}

	mu        sync.Mutex
	shares    map[tenure]*share
	entries   map[uint64]*entry
	seen      memory
	bytes     int
	lastToken uint64
	unsaved   bool
}

// A tenure is the client's record of one spell of owning a message queue.
type tenure interface{ IsDroppd() bool }

// A share is tarry's.
type share struct {
	tenure
	lost chan struct{}
}

func (s *share) isLost() bool { return s.IsDroppd() }

type pull struct {
	ack   func()
	share *share
	open  int
}

// An entry is a task that has been pulled.
type entry struct {
	codec.Leg
	record   backend.Record
	err      error
	final    bool // it is the worker's to hold, and not to send on
	token    uint64
	sighting sighting
	pull     *pull
}

// nextTurn returns a copy for a retry or a release, which is no repeat of e.
func (e entry) nextTurn(r backend.Record) *entry {
	e.Turn, e.Hop = e.Turn+1, 0
	if e.err == nil {
		e.record, e.Record = r, codec.EncodeRecord(r)
	}
	return &e
}

func newLedger() *ledger {
	return &ledger{room: make(chan struct{}, 1), shares: map[tenure]*share{}, entries: map[uint64]*entry{}}
}

// open returns the tasks of a pull, without those that are repeats. It arranges
// for ack to be called once all of them are finished.
func (l *ledger) open(queue string, from tenure, messages []*primitive.MessageExt, hold time.Duration, ack func()) (entries []*entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := &pull{ack: ack, share: l.shares[from]}
	if p.share == nil {
		l.voidLost() // what they left unfinished is about to come again
		p.share = &share{tenure: from, lost: make(chan struct{})}
		l.shares[p.share.tenure] = p.share
	}
	now := time.Now()
	for _, message := range messages {
		for _, e := range unpack(queue, message.Body) {
			e.final = e.record.At.Sub(now) < hold
			if e.err == nil && l.seen.recognises(e, now) {
				continue
			}
			l.lastToken++
			e.token, e.pull = l.lastToken, p
			l.entries[e.token] = e
			l.bytes += len(e.Record)
			entries = append(entries, e)
		}
	}
	p.open = len(entries)
	l.ackIfFinished(p)
	return entries
}

func unpack(queue string, body []byte) []*entry {
	legs, err := codec.DecodeParcel(body)
	if err != nil {
		return []*entry{{Leg: codec.Leg{Record: body}, record: backend.Record{Queue: queue}, err: err}}
	}
	entries := make([]*entry, len(legs))
	for i, leg := range legs {
		entries[i] = &entry{Leg: leg}
		entries[i].record, entries[i].err = codec.DecodeRecord(queue, leg.Record)
	}
	return entries
}

// find returns nil for a task that is finished, or is now another worker's.
func (l *ledger) find(token uint64) *entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e := l.entries[token]; e != nil && !e.pull.share.isLost() {
		return e
	}
	return nil
}

func (l *ledger) finish(token uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e := l.entries[token]; e != nil {
		l.forget(e)
		e.pull.open--
		l.ackIfFinished(e.pull)
	}
}

func (l *ledger) ackIfFinished(p *pull) {
	if p.open == 0 {
		p.ack()
		l.unsaved = true
	}
}

func (l *ledger) forget(e *entry) {
	delete(l.entries, e.token)
	l.bytes -= len(e.Record)
	select {
	case l.room <- struct{}{}:
	default:
	}
}

// review reports whether there is progress to save.
func (l *ledger) review() (unsaved bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.voidLost()
	unsaved, l.unsaved = l.unsaved, false
	return unsaved
}

// voidLost gives up the tasks of message queues that the worker no longer has.
func (l *ledger) voidLost() {
	for _, s := range l.shares {
		if !s.isLost() {
			continue
		}
		close(s.lost)
		delete(l.shares, s.tenure)
		for _, e := range l.entries {
			if e.pull.share == s {
				l.forget(e)
				l.seen.forget(e.sighting)
			}
		}
	}
}

func (l *ledger) awaitRoom(ctx context.Context) error {
	for {
		l.mu.Lock()
		full := len(l.entries) >= maxOpen || l.bytes >= maxOpenBytes
		l.mu.Unlock()
		if !full {
			return ctx.Err()
		}
		select {
		case <-l.room:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
