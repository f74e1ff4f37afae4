package journal

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/retry"
)

// These tests need days to pass, or a fault at an exact step. Each broker's tests run the
// journal on its real log.

// A sliceLog is one queue's journal.
type sliceLog struct {
	mu      sync.Mutex
	paused  bool
	bodies  [][]byte
	times   []time.Time
	before  func(context.Context) error // is called by each Append
	perRead time.Duration               // how long an entry takes to read
}

func (l *sliceLog) beforeAppend(f func(context.Context) error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.before = f
}

func (l *sliceLog) Append(ctx context.Context, _ string, entry []byte) error {
	l.mu.Lock()
	before := l.before
	l.mu.Unlock()
	if before != nil {
		if err := before(ctx); err != nil {
			return err
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.bodies, l.times = append(l.bodies, entry), append(l.times, time.Now())
	return nil
}

func (l *sliceLog) Open(_ string, from time.Time) Cursor {
	l.mu.Lock()
	defer l.mu.Unlock()
	first, _ := slices.BinarySearchFunc(l.times, from, time.Time.Compare)
	return &sliceCursor{l, max(first-1, 0)}
}

func (l *sliceLog) SetPaused(_ context.Context, _ string, paused bool) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.paused = paused
	return nil
}

func (l *sliceLog) Paused(context.Context, string) (bool, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.paused, nil
}

type sliceCursor struct {
	log  *sliceLog
	next int
}

func (c *sliceCursor) ReadToEnd(ctx context.Context, visit func(Entry)) error {
	c.log.mu.Lock()
	bodies := c.log.bodies
	c.log.mu.Unlock()
	for ; c.next < len(bodies); c.next++ {
		if err := retry.Sleep(ctx, c.log.perRead); err != nil {
			return err
		}
		visit(Entry{Position: int64(c.next), Body: bodies[c.next]})
	}
	return nil
}

func (c *sliceCursor) Follow(ctx context.Context, interrupt <-chan struct{}, visit func(Entry)) error {
	select {
	case <-time.After(time.Minute):
		return c.ReadToEnd(ctx, visit)
	case <-interrupt:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (*sliceCursor) Close() {}

type fixture struct {
	*testing.T
	log    *sliceLog
	j      *Journal
	reader *Reader
}

func onFakeClock(t *testing.T, test func(fixture)) {
	synctest.Test(t, func(t *testing.T) {
		log := &sliceLog{perRead: time.Microsecond}
		j := New(Config{Log: log, Logger: slog.New(slog.DiscardHandler), Retention: 72 * time.Hour})
		defer j.Close()
		reader := j.NewReader(t.Context(), "q")
		defer reader.Close()
		test(fixture{t, log, j, reader})
	})
}

// put stores a task, and has the store answer with an error, or nil.
func (f fixture) put(ctx context.Context, id string, answer func() error) (stored *Stamp, _ error) {
	errs := f.j.Put(ctx, []backend.Record{{Queue: "q", ID: id}}, func(_ context.Context, _ []backend.Record, stamps []*Stamp) []error {
		stored = stamps[0]
		return []error{answer()}
	})
	return stored, errors.Join(errs...)
}

func (f fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f fixture) schedule(id string) *Stamp {
	s, err := f.put(f.Context(), id, func() error { return nil })
	f.must(err)
	return s
}

func (f fixture) cancel(id string) { f.must(f.j.Cancel(f.Context(), "q", id)) }

func (f fixture) expectToStand(s *Stamp, want bool) {
	f.Helper()
	time.Sleep(time.Millisecond)
	if stands, err := f.reader.Guard(backend.Claim{Record: backend.Record{At: time.Now()}}, s).Verify(f.Context()); err != nil || stands != want {
		f.Errorf("whether the task stands: got %v and %v, want %v", stands, err, want)
	}
}

// keepBusy appends a mark a minute.
func (f fixture) keepBusy(d time.Duration) {
	for range d / time.Minute {
		f.cancel("other")
		time.Sleep(time.Minute)
	}
}
