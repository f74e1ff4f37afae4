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
// by one come back at about 10,000 a second, and a busy broker may not outrun its writers.
// So workers copy runs of entries into digests, which are messages of a second stream.
//
// A digest begins with the last entry of the one before, and a reader uses it only if it has
// the entry that the reader has just read. So digests may repeat, overlap or be missing, and
// those of a journal that was deleted do no harm.

const (
	// firstHeader has the offset of a digest's first entry.
	firstHeader = "first"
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
func entriesAfter(last, digest streamEntry) []codec.DigestEntry {
	first, isDigest := digest.headers[firstHeader].(int64)
	if !isDigest || first > last.offset {
		return nil
	}
	entries, _ := codec.DecodeDigest(digest.Body) // a bad one has none
	i := last.offset - first
	if i < 0 || i >= int64(len(entries)) || entries[i].IDSum != last.IDSum {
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
	first     int64               // the offset of waiting[0]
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
	d.keep(e)
	if digested, ok := e.headers[digestedHeader].(int64); ok {
		d.dropBefore(digested)
		d.threshold = newThreshold()
	}
	for d.weight > maxWaitingWeight && len(d.waiting) > 1 {
		d.dropBefore(d.first + 1)
	}
	if d.isDue() && !d.writing {
		d.writing = true
		d.running.Go(d.run)
	}
}

// skipTo is told how far the cursor has come by reading digests.
func (d *digester) skipTo(last streamEntry) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if last.offset >= d.next() {
		d.waiting, d.weight = nil, 0
		d.keep(last)
	}
}

// The caller of these four holds d.mu.

func (d *digester) next() int64 { return d.first + int64(len(d.waiting)) }

func (d *digester) isDue() bool { return d.weight >= d.threshold && len(d.waiting) > 1 }

func (d *digester) keep(e streamEntry) {
	if e.offset != d.next() {
		d.waiting, d.first, d.weight = nil, e.offset, 0
	}
	d.waiting, d.weight = append(d.waiting, e.DigestEntry), d.weight+weightOf(e.DigestEntry)
}

func (d *digester) dropBefore(offset int64) {
	for ; d.first < offset && len(d.waiting) > 1; d.first++ {
		d.weight -= weightOf(d.waiting[0])
		d.waiting[0], d.waiting = codec.DigestEntry{}, d.waiting[1:]
	}
}

func (d *digester) run() {
	for d.life.Err() == nil {
		first, entries := d.nextDigest()
		if entries == nil {
			return
		}
		if err := d.write(first, entries); err != nil {
			d.failures.Pause(d.life, err)
		} else {
			d.failures.End()
		}
	}
}

// nextDigest returns no entries if none is due, and run must then end.
func (d *digester) nextDigest() (first int64, entries []codec.DigestEntry) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.writing = d.isDue(); !d.writing {
		return 0, nil
	}
	n := 1
	for weight := 0; n < len(d.waiting) && weight < 2*digestWeight; n++ {
		weight += weightOf(d.waiting[n])
	}
	return d.first, slices.Clone(d.waiting[:n])
}

func (d *digester) write(first int64, entries []codec.DigestEntry) error {
	ctx, cancel := context.WithTimeout(d.life, retry.CallTimeout)
	defer cancel()
	if err := d.digests.append(ctx, rand.Text(), codec.EncodeDigest(entries), amqp.Table{firstHeader: first}); err != nil {
		return err
	}
	last := first + int64(len(entries)) - 1
	d.mu.Lock()
	d.dropBefore(last)
	d.mu.Unlock()
	return d.entries.append(ctx, rand.Text(), journal.EmptyEntry(), amqp.Table{digestedHeader: last})
}

func (d *digester) close() {
	d.end()
	d.running.Wait()
}
