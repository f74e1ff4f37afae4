package kafkawheel

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/codec"
	"github.com/tarry-go/tarry/internal/retry"
	"github.com/tarry-go/tarry/internal/wheel"
)

// A claim's token has its partition's number in the low bits, and a serial above them.
const partitionBits = 16

var errForeignKey = errors.New("cannot decode the stored task: its key has a format that this tarry does not know")

// A claim is a task that the engine has been given and has not yet settled.
type claim struct {
	ref
	task taskKey
	body message
	rank int64 // for a retry

	// The amendment that body and rank have taken in, if any.
	amendmentKey []byte
}

// A taskKey names a task through all of its messages.
type taskKey struct {
	timer   wheel.Handle
	version uint64
}

// take claims up to limit of the tasks that are ready. In a pause they wait as any backlog does.
func (p *partition) take(claims []backend.Claim, limit int) []backend.Claim {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.serving || p.queuePaused || p.needsCatchUp() || len(p.ready) == 0 {
		return claims
	}
	waiting := len(p.ready) + len(p.missing)
	for ; len(p.ready) > 0 && len(claims) < limit; p.ready = p.ready[1:] {
		r := p.ready[0]
		if !p.isCurrent(r) {
			continue
		}
		e := p.timers.Value(r.timer)
		c := claim{ref: r, task: taskKey{r.timer, e.version}, body: p.bodies.take(r), rank: e.rank}
		if p.runningElsewhere[r.offset] {
			p.skipped = append(p.skipped, r)
			continue
		}
		_, runs := p.running[c.task]
		p.running[c.task] = r
		if runs { // it was rescheduled, and must not run beside itself
			continue
		}
		token := p.consumer.serial.Add(1)<<partitionBits | uint64(p.number)
		p.claims[token], p.claimed[r] = c, false
		record, err := decode(p.consumer.queue, c.body)
		given := backend.Claim{Record: record, Token: token, Lost: p.lost, Err: err}
		if amendment, ok := p.amendments[r.timer]; ok && err == nil {
			given.Refresh = p.refresher(token, amendment)
		}
		claims = append(claims, given)
	}
	if left := len(p.ready) + len(p.missing); left < maxReady/2 && waiting >= maxReady/2 {
		p.wakeFirer.Send()
	}
	if len(p.missing)+len(p.upcoming) > 0 {
		p.wakeLoader.Send()
	}
	return claims
}

func decode(queue string, m message) (backend.Record, error) {
	_, id, known := parseKey(m.key)
	stored, entryErr := codec.DecodeEntry(m.value)
	record, err := backend.DecodeRecord(queue, stored.Record)
	record.ID = string(id)
	if !known {
		err = errForeignKey
	}
	return record, cmp.Or(entryErr, err)
}

// settle records outcomes, and reports those whose tasks were replaced or cancelled.
func (p *partition) settle(ctx context.Context, outcomes []backend.Outcome) error {
	// Before a failure is recorded, the log is read to its end. The failure must be
	// dropped if the task has been replaced, or if an earlier try stored this outcome,
	// since another worker may have finished that retry. For any other outcome it is not
	// worth a round trip to know.
	p.mu.Lock()
	lost := p.lost
	mustKnow := slices.ContainsFunc(outcomes, func(o backend.Outcome) bool {
		_, open := p.claims[o.Token]
		return open && (o.Action == backend.Retry || o.Action == backend.Dead)
	})
	p.mu.Unlock()
	if mustKnow {
		if err := p.catchUp(ctx, lost); err != nil {
			return err
		}
	}
	stale, err := p.writeOutcomes(ctx, outcomes)
	for _, o := range stale {
		o.ReportStale()
	}
	return err
}

// writeOutcomes writes outcomes after the tombstones that are owed. The index changes
// when the messages are read back, as it would on any other worker.
func (p *partition) writeOutcomes(ctx context.Context, outcomes []backend.Outcome) (stale []backend.Outcome, err error) {
	select {
	case p.writing <- struct{}{}:
		defer func() { <-p.writing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	tombstones, messages, dead, stale := p.decide(outcomes)
	c := p.consumer
	if len(dead) > 0 {
		t, err := c.cluster.deadOf(ctx, c.queue)
		if err == nil {
			err = c.cluster.append(ctx, t, 0, dead)
		}
		if err != nil {
			return stale, err
		}
	}
	if err := c.cluster.append(ctx, p.topic, p.number, append(tombstones, messages...)); err != nil {
		return stale, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tombstonesWritten(tombstones)
	for _, o := range outcomes {
		p.closeClaim(o.Token)
	}
	return stale, nil
}

// closeClaim also lets go the message that waited for the claim, if any.
func (p *partition) closeClaim(token uint64) {
	if c, open := p.claims[token]; open {
		delete(p.claims, token)
		delete(p.claimed, c.ref)
		if latest := p.running[c.task]; latest != c.ref {
			p.requeue(latest)
		}
		delete(p.running, c.task)
	}
}

// decide turns outcomes into messages for the queue's topic and for its dead topic. It
// also returns the tombstones to write first, and the outcomes of replaced or cancelled
// tasks.
func (p *partition) decide(outcomes []backend.Outcome) (tombstones, messages, dead []message, stale []backend.Outcome) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, o := range outcomes {
		c, open := p.claims[o.Token]
		if open && p.claimed[c.ref] {
			stale = append(stale, o)
			p.closeClaim(o.Token)
		}
		if !open || !p.isCurrent(c.ref) {
			continue
		}
		switch o.Action {
		case backend.Release:
			p.requeue(c.ref)
			p.closeClaim(o.Token)
			p.returnedClaim = true
		case backend.Retry:
			messages = append(messages, message{c.body.key, entryOf(c.rank, o.Record)})
		case backend.Dead:
			dead = append(dead, message{c.body.key, codec.EncodeDead(codec.Dead{DiedAt: time.Now(), Reason: o.Reason, Record: c.body.value})})
			fallthrough
		case backend.Done:
			messages = append(messages, message{key: c.body.key})
			if c.amendmentKey != nil {
				messages = append(messages, message{key: c.amendmentKey})
			}
		}
	}
	// Only the partition's owner erases cancels, since one must outlast any retry that
	// the owner has in flight.
	return p.owedTombstones(p.serving), messages, dead, stale
}

// clean writes the tombstones of cancelled and replaced tasks, so that the log
// shrinks even if no task is settled.
func (p *partition) clean(ctx context.Context) error {
	for {
		if p.matches(func(p *partition) bool { return p.serving }) {
			if err := p.settle(ctx, nil); err != nil {
				return err
			}
		}
		select {
		case <-p.wakeCleaner:
		case <-ctx.Done():
		}
		if retry.Sleep(ctx, 100*time.Millisecond) != nil { // more gather meanwhile
			return nil
		}
	}
}
