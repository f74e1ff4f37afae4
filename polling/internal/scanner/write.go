package scanner

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/codec"
)

// Put implements backend.Backend.
func (b *Backend) Put(ctx context.Context, records []backend.Record) []error {
	errs := put(records, func(rows []Row) (kept []int, err error) {
		err = b.persist(ctx, "store tasks", func() error {
			kept, err = b.store.Put(ctx, rows)
			return err
		})
		return kept, err
	})
	for i, r := range records {
		if errs == nil || errs[i] == nil {
			b.announce(r.Queue, r.At)
		}
	}
	return errs
}

// Cancel implements backend.Backend.
func (b *Backend) Cancel(ctx context.Context, queue, id string) error {
	var leaseUntil int64
	err := b.persist(ctx, "cancel a task", func() (err error) {
		leaseUntil, err = b.store.Delete(ctx, queue, []byte(id))
		return err
	})
	return cancelAnswer(leaseUntil, err)
}

// InTx implements backend.Transactor.
func (b *Backend) InTx(tx any) (backend.Writer, error) {
	w, err := b.store.InTx(tx)
	if err != nil {
		return nil, err
	}
	return txWriter{backend: b, writer: w}, nil
}

// Transact implements backend.Transactor.
func (b *Backend) Transact(ctx context.Context, f func(tx any) error) error {
	return contention.While(ctx, b.store.Contended, func() error { return b.store.Transact(ctx, f) })
}

// A txWriter repeats nothing: only the transaction's owner can start it again.
type txWriter struct {
	backend *Backend
	writer  Writer
}

func (w txWriter) Put(ctx context.Context, records []backend.Record) []error {
	return put(records, func(rows []Row) ([]int, error) {
		kept, err := w.writer.Put(ctx, rows)
		return kept, w.backend.describe("store tasks", err)
	})
}

func (w txWriter) Cancel(ctx context.Context, queue, id string) error {
	leaseUntil, err := w.writer.Delete(ctx, queue, []byte(id))
	return cancelAnswer(leaseUntil, w.backend.describe("cancel a task", err))
}

// put hands records to store in key order, so that two writers take their locks
// in one order and cannot deadlock.
func put(records []backend.Record, store func([]Row) (kept []int, err error)) []error {
	order := make([]int, len(records))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(i, j int) int {
		return cmp.Or(cmp.Compare(records[i].Queue, records[j].Queue), cmp.Compare(records[i].ID, records[j].ID))
	})
	rows := make([]Row, len(records))
	for i, index := range order {
		rows[i] = rowOf(records[index])
	}
	kept, err := store(rows)
	if err != nil || len(kept) == 0 {
		return backend.FailAll(len(records), err)
	}
	errs := make([]error, len(records))
	for _, i := range kept {
		errs[order[i]] = backend.ErrExists
	}
	return errs
}

func rowOf(r backend.Record) Row {
	return Row{
		Queue: r.Queue, ID: []byte(r.ID),
		Due: r.At.UnixNano(), First: r.FirstAt.UnixNano(), Attempt: int64(r.Attempt),
		Headers: codec.EncodeHeaders(r.Headers), Payload: r.Payload,
		Keep: r.IfExists == backend.Keep,
	}
}

func cancelAnswer(leaseUntil int64, err error) error {
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return backend.ErrNotFound
	case err == nil && leaseUntil != 0:
		return backend.ErrRunning
	}
	return err
}
