package tarry

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/engine"
	"github.com/tarry-go/tarry/internal/limits"
)

// producer checks input and writes it, to a backend or to a transaction.
type producer struct {
	info      backend.Info
	engine    *engine.Engine
	writer    backend.Writer
	observers observers
	put       func(context.Context, backend.Record) error
}

func (p *producer) Schedule(ctx context.Context, t Task) (Task, error) {
	filled, err := prepare(p.info, t, time.Now())
	if err != nil {
		return t, err
	}
	if err = p.put(ctx, newRecord(t, filled, p.observers.headers(ctx))); err == nil {
		p.observers.scheduled(ctx, filled)
	}
	p.observers.failed(ctx, filled.Queue, err)
	return filled, err
}

func (p *producer) ScheduleBatch(ctx context.Context, ts []Task) ([]Task, error) {
	filled, err := prepareBatch(p.info, ts, time.Now())
	if err != nil {
		return nil, err
	}
	records, headers := make([]backend.Record, len(filled)), p.observers.headers(ctx)
	for i, t := range filled {
		records[i] = newRecord(ts[i], t, headers)
	}
	var errs []error
	err = p.engine.Call(ctx, func(ctx context.Context) error {
		for _, r := range records {
			if err := p.engine.AwaitAbandoned(ctx, r.Queue, r.ID); err != nil {
				return err
			}
		}
		errs = engine.PutAll(ctx, p.writer, records)
		return nil
	})
	if err != nil && len(ts) > 0 {
		errs = backend.FailAll(len(ts), err)
	}
	for i, err := range errs {
		if err == nil {
			p.observers.scheduled(ctx, filled[i])
		}
	}
	if i := slices.IndexFunc(errs, isFault); i >= 0 {
		p.observers.failed(ctx, filled[i].Queue, errs[i])
	}
	if cmp.Or(errs...) != nil {
		return filled, &BatchError{Errs: errs}
	}
	return filled, err
}

func (p *producer) Cancel(ctx context.Context, queue, id string) error {
	queue, err := queueName(queue)
	if err != nil {
		return err
	}
	if err := cmp.Or(checkID(id), require(p.info, Capabilities{Cancel: true})); err != nil {
		return err
	}
	err = p.engine.Call(ctx, func(ctx context.Context) error {
		if err := p.engine.AwaitAbandoned(ctx, queue, id); err != nil {
			return err
		}
		return engine.WhileLocked(ctx, func() error { return p.writer.Cancel(ctx, queue, id) })
	})
	p.observers.failed(ctx, queue, err)
	return err
}

func recordOf(t Task) backend.Record {
	at := t.At.Round(0)
	r := backend.Record{
		Queue: t.Queue, ID: t.ID, Payload: t.Payload, Headers: t.Headers,
		At: at, FirstAt: at, Attempt: 1, IfExists: t.IfExists, Repeat: t.Repeat,
	}
	if t.Repeat != "" {
		r.Start = at
		if t.IfExists == Replace {
			r.IfExists = 0 // to a driver, Replace would begin the series anew
		}
	}
	return r
}

// newRecord takes a task as the caller gave it, and as prepare has filled it in.
func newRecord(given, filled Task, headers map[string]string) backend.Record {
	r := withHeaders(recordOf(filled), headers)
	r.GeneratedID = given.ID == ""
	return r
}

// withHeaders adds headers, unless they would take r over the limit.
func withHeaders(r backend.Record, headers map[string]string) backend.Record {
	if len(headers) == 0 {
		return r
	}
	if both := merged(headers, r.Headers); limits.Check(backend.Record{Headers: both}) == nil {
		r.Headers = both
	}
	return r
}

// InTx returns a Producer that writes inside tx, a transaction on the scheduler's
// database: a *sql.Tx, a pgx.Tx, or any value with their methods for running a
// query, such as a *sqlx.Tx. Its tasks exist if and when tx commits. If tx cannot
// reach the scheduler's own tables, its calls fail.
//
// It needs Capabilities.Transactional.
func InTx(s Scheduler, tx any) (Producer, error) {
	inner, err := unwrap(s)
	if err != nil {
		return nil, err
	}
	if err := require(inner.info, Capabilities{Transactional: true}); err != nil {
		return nil, err
	}
	transactor, ok := backend.Optional[backend.Transactor](inner.backend)
	if !ok {
		return nil, fmt.Errorf("%w: %s claims Transactional, but is no backend.Transactor", ErrUnsupported, inner.info.Name)
	}
	writer, err := transactor.InTx(tx)
	if err != nil {
		return nil, err
	}
	put := func(ctx context.Context, r backend.Record) error {
		return inner.engine.Call(ctx, func(ctx context.Context) error {
			return engine.PutAll(ctx, writer, []backend.Record{r})[0]
		})
	}
	return &producer{info: inner.info, engine: inner.engine, writer: writer, put: put, observers: inner.observers}, nil
}
