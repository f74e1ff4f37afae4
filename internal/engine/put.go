package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/batch"
)

const putTimeout = time.Minute

type putRequest struct {
	record    backend.Record
	abandoned <-chan struct{}
	result    chan error
}

// Put stores one record, in a batch with those of concurrent callers.
func (e *Engine) Put(ctx context.Context, r backend.Record) error {
	if !e.calls.enter() {
		return backend.ErrClosed
	}
	defer e.calls.leave()
	if err := e.AwaitAbandoned(ctx, r.Queue, r.ID); err != nil {
		return err
	}
	// The request may outlive this call, so it cannot share the caller's bytes.
	req := putRequest{record: r.Clone(), abandoned: ctx.Done(), result: make(chan error, 1)}
	e.puts.of(ctx, r.Queue, r.ID).Add(req)
	select {
	case err := <-req.result:
		if mayBeCollateral(err) {
			return e.putAlone(ctx, r)
		}
		return err
	case <-ctx.Done():
		e.abandoned.add(taskKey{r.Queue, r.ID}, req.result)
		return ctx.Err()
	}
}

// putAlone repeats one record of a batch that was refused. There is no need to halve
// the batch, since each of its callers has a goroutine in which to do this.
func (e *Engine) putAlone(ctx context.Context, r backend.Record) error {
	ctx, cancel := e.calls.bind(ctx)
	defer cancel()
	return WhileLocked(ctx, func() error {
		call, cancel := context.WithTimeout(ctx, putTimeout)
		defer cancel()
		return perItem(1, e.backend.Put(call, []backend.Record{r.Clone()}))[0]
	})
}

// cutPuts ends a batch where it is full, or where an ID comes again.
func cutPuts(waiting []putRequest) int {
	if len(waiting) == 1 {
		return 1
	}
	seen := make(map[taskKey]bool, min(len(waiting), maxCallItems))
	size := 0
	for i, req := range waiting {
		k := taskKey{req.record.Queue, req.record.ID}
		size += req.record.Size()
		if i == maxCallItems || size > maxCallBytes || seen[k] {
			return i
		}
		seen[k] = true
	}
	return len(waiting)
}

func (e *Engine) flushPuts(reqs []putRequest, makeWay func()) {
	reqs = slices.DeleteFunc(reqs, func(req putRequest) bool {
		if !isClosed(req.abandoned) {
			return false
		}
		req.result <- context.Canceled
		return true
	})
	if len(reqs) == 0 {
		return
	}
	// A caller with no deadline must not keep a stalled connection for ever.
	ctx, cancel := context.WithTimeout(e.calls.life, putTimeout)
	defer cancel()
	if !slices.ContainsFunc(reqs, func(req putRequest) bool { return req.abandoned == nil }) {
		go cancelOnceAbandoned(ctx, cancel, reqs)
	}
	records := make([]backend.Record, len(reqs))
	for i, req := range reqs {
		records[i] = req.record
	}
	errs := perItem(len(records), e.backend.Put(batch.WithMakeWay(ctx, makeWay), records))
	for i, req := range reqs {
		req.result <- errs[i]
	}
}

// cancelOnceAbandoned keeps one caller's deadline from failing the others.
func cancelOnceAbandoned(ctx context.Context, cancel context.CancelFunc, reqs []putRequest) {
	for _, req := range reqs {
		select {
		case <-req.abandoned:
		case <-ctx.Done():
			return
		}
	}
	cancel()
}

// PutAll stores records through w, in as many calls as their size needs, and
// returns an error for each. Once a call has failed whole it makes no more.
func PutAll(ctx context.Context, w backend.Writer, records []backend.Record) []error {
	errs := make([]error, 0, len(records))
	for len(records) > 0 {
		var chunk []backend.Record
		for size := 0; len(records) > 0 && len(chunk) < maxCallItems; records = records[1:] {
			size += records[0].Size()
			if size > maxCallBytes {
				break
			}
			chunk = append(chunk, records[0].Clone())
		}
		results := putChunk(ctx, w, chunk)
		errs = append(errs, results...)
		if !slices.ContainsFunc(results, wasAnswered) {
			return append(errs, backend.FailAll(len(records), results[0])...)
		}
	}
	return errs
}

// putChunk stores what it can around records that are refused or locked, and then
// waits for the locks.
func putChunk(ctx context.Context, w backend.Writer, records []backend.Record) []error {
	put := func(records []backend.Record) []error { return perItem(len(records), w.Put(ctx, records)) }
	errs := bisect(records, mayBeCollateral, put)
	for _, i := range batch.Indexes(errs, isLocked) {
		errs[i] = WhileLocked(ctx, func() error { return put(records[i : i+1])[0] })
	}
	return errs
}

func wasAnswered(err error) bool { return err == nil || errors.Is(err, backend.ErrExists) }

// perItem expands a driver's result to one error for each of n items.
func perItem(n int, errs []error) []error {
	switch len(errs) {
	case n:
		return errs
	case 0:
		return make([]error, n)
	}
	return backend.FailAll(n, fmt.Errorf("tarry: the backend gave %d results for %d items", len(errs), n))
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
