package scanner

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/retry"
)

// InTx implements backend.Transactor.
func (b *Backend) InTx(tx any) (backend.Writer, error) {
	if err := checkTx(tx); err != nil {
		return nil, err
	}
	w, err := b.store.InTx(tx)
	if err != nil {
		return nil, err
	}
	return &txWriter{backend: b, writer: w}, nil
}

// checkTx refuses a pool or a connection. It has the methods that tarry calls, and
// would commit each task by itself. Libraries agree on these names, but not on types.
func checkTx(tx any) error {
	v := reflect.ValueOf(tx)
	switch {
	case tx == nil || v.Kind() == reflect.Pointer && v.IsNil():
		return fmt.Errorf("%w tx: it is nil", backend.ErrInvalid)
	case v.MethodByName("BeginTx").IsValid() && !v.MethodByName("Commit").IsValid():
		return fmt.Errorf("%w tx: a %T is no transaction; begin one on it", backend.ErrInvalid, tx)
	}
	return nil
}

// NotATx is the error for a value that lacks the methods of the wanted types.
func NotATx(tx any, wanted string) error {
	return fmt.Errorf("%w tx: got %T, and need %s or a value with the same methods, such as GORM's tx.Statement.ConnPool", backend.ErrInvalid, tx, wanted)
}

// Transact implements backend.Transactor.
func (b *Backend) Transact(ctx context.Context, f func(tx any) error) error {
	return contention.While(ctx, b.metWriter, func() error { return b.store.Transact(ctx, f) })
}

// A txWriter repeats nothing: only the transaction's owner can start it again.
type txWriter struct {
	backend *Backend
	writer  TxWriter

	mu       sync.Mutex
	verified bool
	refusal  error
}

func (w *txWriter) verify(ctx context.Context) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.verified {
		w.refusal = w.backend.describe("check the transaction", w.writer.Verify(ctx))
		w.verified = w.refusal == nil || errors.Is(w.refusal, backend.ErrInvalid)
	}
	return w.refusal
}

func (w *txWriter) Put(ctx context.Context, records []backend.Record) []error {
	if err := w.verify(ctx); err != nil {
		return backend.FailAll(len(records), err)
	}
	errs := put(records, func(rows []Row, mode Mode) ([]int, error) {
		kept, err := w.writer.Put(ctx, rows, mode)
		return kept, w.backend.describe("store tasks", err)
	})
	now := time.Now()
	if slices.ContainsFunc(records, func(r backend.Record) bool { return r.At.Sub(now) < 2*w.backend.config.Interval }) {
		w.backend.lastTxPut.Store(&now)
		w.backend.alarms.Nudge()
	}
	return errs
}

func (w *txWriter) Cancel(ctx context.Context, queue, id string) error {
	if err := w.verify(ctx); err != nil {
		return err
	}
	leaseUntil, err := w.writer.Delete(ctx, queue, []byte(id))
	return cancelAnswer(leaseUntil, w.backend.describe("cancel a task", err))
}

// A Home knows which server and database a Store's tables are on, by a text that
// any session can ask its server for.
type Home struct {
	// Ask gets that text through a connection of the Store's own.
	Ask func(ctx context.Context) (string, error)

	mu    sync.Mutex
	known string
}

// Set records the Store's place.
func (h *Home) Set(place string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.known = place
}

// Is reports whether a place is the one last recorded.
func (h *Home) Is(place string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return place == h.known
}

// Check answers ErrInvalid unless a transaction's place is the Store's.
func (h *Home) Check(ctx context.Context, place string) error {
	if h.Is(place) {
		return nil
	}
	// A restart or a failover may have changed the Store's own place.
	// The transaction may hold its pool's only connection. Then the question
	// outlives this call, and has its answer in time for the next transaction.
	wait, cancel := context.WithTimeout(ctx, retry.CallTimeout/2)
	defer cancel()
	known, err := retry.Abandonable(wait, func() (string, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), retry.CallTimeout)
		defer cancel()
		current, err := h.Ask(ctx)
		if err == nil {
			h.Set(current)
		}
		return current, err
	})
	if err == nil && place != known {
		return fmt.Errorf("%w tx: it is on another database (%s) than the scheduler (%s)", backend.ErrInvalid, place, known)
	}
	return err
}
