package rabbitdlx

import (
	"context"
	"crypto/rand"
	mathrand "math/rand/v2"
	"slices"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tarry-go/tarry/internal/codec"
	"github.com/tarry-go/tarry/internal/journal"
	"github.com/tarry-go/tarry/internal/outage"
	"github.com/tarry-go/tarry/internal/retry"
)

// The broker reads a stream from disk one write at a time. Entries that were appended one
// by one come back at some 10,000 a second, and from a busy broker at a tenth of that.
// So workers copy runs of entries into digests, which are messages of a second stream.
//
// A digest begins with the last entry of the one before, and a reader uses it only if it has
// the entry that the reader has just read. So digests may repeat, overlap or be missing, and
// those of a journal that was deleted do no harm.

const (
	// lastHeader is on a digest, and has the offset of its last entry.
	lastHeader = "last"
	// digestedHeader is on an empty entry of the journal, and has the offset of a digest's
	// last entry. It spares the other workers from writing the same digest.
	digestedHeader = "digested"

	// An entry weighs entryWeight and its size, and a digest one to two digestWeights.
	entryWeight, digestWeight = 512, 512 << 10
	// maxWaitingWeight bounds what a worker keeps while it cannot write digests.
	maxWaitingWeight = 64 * digestWeight
)

func digestsKey(queue string) string { return queue + "/digests" }

// entriesAfter returns a digest's entries that come after last, if it has that one.
func entriesAfter(last codec.DigestEntry, digest streamEntry) []codec.DigestEntry {
	if end, _ := digest.headers[lastHeader].(int64); end <= last.Offset { // a barrier has none
		return nil
	}
	entries, _ := codec.DecodeDigest(digest.Body) // a bad one has none
	i := slices.IndexFunc(entries, func(e codec.DigestEntry) bool { return e.Offset == last.Offset && e.IDSum == last.IDSum })
	if i < 0 {
		return nil
	}
	return entries[i+1:]
}

// A digester writes digests of the entries that one cursor reads, unless another does so first.
type digester struct {
	entries, digests stream
	failures         outage.Tracker

	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	mu        sync.Mutex
	waiting   []codec.DigestEntry // the last that has a digest, if it was read, and those after it
	weight    int                 // of waiting
	threshold int                 // is random, so that one worker reaches it well before the others
	writing   bool
}

func newDigester(entries, digests stream) *digester {
	d := &digester{entries: entries, digests: digests, threshold: newThreshold()}
	d.failures = outage.Tracker{Logger: entries.config.Logger.With("queue", entries.key), Message: "tarry: cannot keep digests of the journal; new workers may be slow to start"}
	d.life, d.end = context.WithCancel(entries.life)
	return d
}

func newThreshold() int { return digestWeight + mathrand.N(digestWeight) }

func weightOf(e codec.DigestEntry) int { return entryWeight + len(e.Body) }

// add takes the journal's next entry.
func (d *digester) add(e streamEntry) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.waiting, d.weight = append(d.waiting, e.DigestEntry), d.weight+weightOf(e.DigestEntry)
	if digested, ok := e.headers[digestedHeader].(int64); ok {
		d.dropBefore(digested)
		d.threshold = newThreshold()
	}
	for d.weight > maxWaitingWeight && len(d.waiting) > 1 {
		d.dropBefore(d.waiting[1].Offset)
	}
	if d.isDue() && !d.writing {
		d.writing = true
		d.running.Go(d.run)
	}
}

// skipTo is told how far the cursor has come by reading digests.
func (d *digester) skipTo(last codec.DigestEntry) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.waiting, d.weight = []codec.DigestEntry{last}, weightOf(last)
}

// isDue is called with d.mu held.
func (d *digester) isDue() bool { return d.weight >= d.threshold && len(d.waiting) > 1 }

// dropBefore is called with d.mu held.
func (d *digester) dropBefore(offset int64) {
	for len(d.waiting) > 1 && d.waiting[0].Offset < offset {
		d.weight -= weightOf(d.waiting[0])
		d.waiting[0], d.waiting = codec.DigestEntry{}, d.waiting[1:]
	}
}

func (d *digester) run() {
	for d.life.Err() == nil {
		entries := d.nextDigest()
		if entries == nil {
			return
		}
		if err := d.write(entries); err != nil {
			d.failures.Pause(d.life, err)
		} else {
			d.failures.End()
		}
	}
}

// nextDigest returns nil if none is due, and run must then end.
func (d *digester) nextDigest() []codec.DigestEntry {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.writing = d.isDue(); !d.writing {
		return nil
	}
	n := 1
	for weight := 0; n < len(d.waiting) && weight < 2*digestWeight; n++ {
		weight += weightOf(d.waiting[n])
	}
	return slices.Clone(d.waiting[:n])
}

func (d *digester) write(entries []codec.DigestEntry) error {
	ctx, cancel := context.WithTimeout(d.life, retry.CallTimeout)
	defer cancel()
	last := entries[len(entries)-1].Offset
	if err := d.digests.append(ctx, rand.Text(), codec.EncodeDigest(entries), amqp.Table{lastHeader: last}); err != nil {
		return err
	}
	d.mu.Lock()
	d.dropBefore(last)
	d.mu.Unlock()
	return d.entries.append(ctx, rand.Text(), journal.EmptyEntry(), amqp.Table{digestedHeader: last})
}

func (d *digester) close() {
	d.end()
	d.running.Wait()
}
