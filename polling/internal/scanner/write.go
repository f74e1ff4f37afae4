package scanner

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/batch"
	"github.com/tarry-go/tarry/internal/codec"
)

// Put implements backend.Backend.
func (b *Backend) Put(ctx context.Context, records []backend.Record) []error {
	errs := put(records, func(rows []Row, mode Mode) (kept []int, err error) {
		err = b.tryLock(ctx, "store tasks", func() error {
			kept, err = b.store.Put(ctx, rows, mode)
			return err
		})
		return kept, err
	})
	for i, r := range records {
		if errs[i] == nil {
			b.announce(r.Queue, r.At)
		}
	}
	return errs
}

// Cancel implements backend.Backend.
func (b *Backend) Cancel(ctx context.Context, queue, id string) error {
	var leaseUntil int64
	err := b.tryLock(ctx, "cancel a task", func() (err error) {
		leaseUntil, err = b.store.Delete(ctx, queue, []byte(id))
		return err
	})
	return cancelAnswer(leaseUntil, err)
}

// put hands records to store in key order, so that two writers take their locks
// in one order and cannot deadlock.
func put(records []backend.Record, store func(rows []Row, mode Mode) (kept []int, err error)) []error {
	errs := make([]error, len(records))
	groups := batch.Group(records, modeOf)
	for mode := range Modes {
		indexes := groups[mode]
		slices.SortFunc(indexes, func(i, j int) int {
			return cmp.Or(cmp.Compare(records[i].Queue, records[j].Queue), cmp.Compare(records[i].ID, records[j].ID))
		})
		batch.SendSome(records, errs, indexes, func(group []backend.Record) []error {
			rows := make([]Row, len(group))
			for i, r := range group {
				rows[i] = rowOf(r)
			}
			kept, err := store(rows, mode)
			results := slices.Repeat([]error{err}, len(group))
			for _, i := range kept {
				results[i] = cmp.Or(err, backend.ErrExists)
			}
			return results
		})
	}
	return errs
}

func modeOf(r backend.Record) Mode {
	switch series := r.Repeat != ""; {
	case series && r.IfExists == 0:
		return Declare
	case series && r.IfExists == backend.Keep:
		return KeepSeries
	case r.IfExists == backend.Keep:
		return Keep
	}
	return Replace
}

// Kept returns the indexes of the rows that are not among those stored, by queue and ID.
func Kept(rows []Row, stored map[[2]string]bool) (kept []int) {
	for i, r := range rows {
		if !stored[[2]string{r.Queue, string(r.ID)}] {
			kept = append(kept, i)
		}
	}
	return kept
}

func rowOf(r backend.Record) Row {
	return Row{
		Queue: r.Queue, ID: []byte(r.ID),
		Due: r.At.UnixNano(), First: r.FirstAt.UnixNano(), Attempt: int64(r.Attempt),
		Headers: codec.EncodeSeriesHeaders(codec.Series{Rule: r.Repeat, Start: r.Start}, r.Headers), Payload: r.Payload,
	}
}

func (r Row) record(queue string) (backend.Record, error) {
	series, headers, err := codec.DecodeSeriesHeaders(r.Headers)
	return backend.Record{
		Queue: queue, ID: string(r.ID), Payload: r.Payload, Headers: headers,
		At: time.Unix(0, r.Due), FirstAt: time.Unix(0, r.First), Attempt: int(r.Attempt),
		Repeat: series.Rule, Start: series.Start,
	}, err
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
