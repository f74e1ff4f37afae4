package rabbitdlx

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"hash/crc32"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/internal/codec"
	"github.com/tarry-go/tarry/internal/journal"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

const longJournal = 40_000

// appendEntries appends entries of 30 bytes, as one mark makes, and returns them. Each is
// also its message's ID.
func (f *fixture) appendEntries(n int) (bodies [][]byte) {
	f.Helper()
	tarrytest.Must(f, streams{f.broker}.Append(f.Context(), "default", journal.EmptyEntry()))
	f.on(func(ch *amqp.Channel) error {
		var last *amqp.DeferredConfirmation
		err := ch.Confirm(false)
		for err == nil && len(bodies) < n {
			id := "mark" + rand.Text()
			m := amqp.Publishing{MessageId: id, Body: []byte(id)}
			bodies = append(bodies, m.Body)
			last, err = ch.PublishWithDeferredConfirm("", f.name("journal", "default"), false, false, m)
		}
		if err == nil && !last.Wait() {
			return errNacked
		}
		return err
	})
	return bodies
}

// replay reads the journal as a new worker does, which then stays until the test ends. It
// expects the entries that appendEntries made, and returns how many bytes it received.
func (f *fixture) replay(want [][]byte) int64 {
	f.Helper()
	var received atomic.Int64
	url, _, _ := strings.Cut(f.url, "?")
	b, err := start(f.Context(), func(ctx context.Context) (*amqp.Connection, error) {
		return amqp.DialConfig(url, amqp.Config{Dial: func(network, address string) (net.Conn, error) {
			return tarrytest.Metered(&received)(ctx, network, address)
		}})
	}, f.config)
	tarrytest.Must(f, err)
	cursor := streams{b}.Open("default", time.Now().Add(-time.Hour))
	f.Cleanup(func() {
		cursor.Close()
		tarrytest.Must(f, b.Close())
	})
	var got [][]byte
	var next int64
	tarrytest.Must(f, cursor.ReadToEnd(f.Context(), func(e journal.Entry) {
		if e.Position < next {
			f.Fatalf("got the entry at %d after that at %d", e.Position, next-1)
		}
		next = e.Position + 1
		if bytes.HasPrefix(e.Body, []byte("mark")) {
			got = append(got, e.Body)
		}
	}))
	if !slices.EqualFunc(got, want, bytes.Equal) {
		f.Fatalf("got %d entries, want the same %d as were appended", len(got), len(want))
	}
	return received.Load()
}

// expectQuickReplay has one worker read the entries one by one, and later ones find its digests.
func (f *fixture) expectQuickReplay(want [][]byte) {
	f.Helper()
	first := f.replay(want)
	tarrytest.Eventually(f, "a new worker to need under half of the first one's traffic", func() bool { return f.replay(want) < first/2 })
}

func TestANewWorkerReadsALongJournalFromDigests(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.expectQuickReplay(f.appendEntries(longJournal))
}

func TestDigestsOfADeletedJournalAreIgnored(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.expectQuickReplay(f.appendEntries(longJournal))
	f.deleteQueue(f.name("journal", "default"))
	want := f.appendEntries(longJournal / 4)
	for range 2 {
		f.replay(want)
	}
}

func TestDigestsThatAreRefusedCostOnlyTime(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	tarrytest.Must(t, f.declare(f.conn, func(d *declarer) { d.queue(f.name("journal", "default", "digests"), nil) }))
	f.replay(f.appendEntries(longJournal / 4))
}

// A power cut can take a journal's last entries, and leave their digest.
func TestADigestOfEntriesThatWereLostStopsNoWorker(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "journal=true")
	var entries []codec.DigestEntry
	for i, body := range append(f.appendEntries(1200), slices.Repeat([][]byte{[]byte("lost")}, 500)...) {
		entries = append(entries, codec.DigestEntry{Offset: int64(1 + i), IDSum: crc32.ChecksumIEEE(body), Body: body})
	}
	digests := stream{f.broker, digestsKey("default")}
	tarrytest.Must(t, digests.append(t.Context(), rand.Text(), codec.EncodeDigest(entries), amqp.Table{lastHeader: int64(len(entries))}))

	var log tarrytest.Log
	s := tarrytest.Open(t, f.url, log.Option())
	tarrytest.Schedule(t, s, tarry.Task{ID: "cancelled"})
	tarrytest.Must(t, s.Cancel(t.Context(), "", "cancelled"))
	w := tarrytest.Work(t, s, "", nil, tarry.Concurrency(1))
	w.Await(tarrytest.Schedule(t, s, tarry.Task{ID: "kept"}).ID, 1)
	if len(w.Runs("cancelled")) > 0 {
		t.Error("the cancelled task ran")
	}
	if !strings.Contains(log.String(), "marks are missing") {
		t.Errorf("got the log %q, want a warning", log.String())
	}
}

// The broker begins each segment with a record of its own, which takes an offset.
func TestDigestsJoinUpAcrossSegments(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	const entries, size = 100, journalSegmentBytes / 64
	log := streams{f.broker}
	for range entries {
		tarrytest.Must(t, log.Append(t.Context(), "default", make([]byte, size)))
	}
	f.replay(nil)
	tarrytest.Eventually(t, "digests alone to lead from the first entry to the last few", func() bool {
		cursor, _ := log.Open("default", time.Now().Add(-time.Hour)).(*journalCursor)
		defer cursor.Close()
		if err := cursor.entries.readToEnd(t.Context(), func(streamEntry) error { return errFarBehind }); !errors.Is(err, errFarBehind) {
			t.Fatalf("got %v, want the first entry", err)
		}
		read := 0
		cursor.readDigests(t.Context(), func(journal.Entry) { read++ })
		return read >= entries-2*digestWeight/size-1
	})
}
