package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/engine"
	"github.com/tarry-go/tarry/internal/limits"
	"github.com/tarry-go/tarry/internal/retry"
)

// callTimeout bounds one write, which may be of a thousand tasks.
const callTimeout = 3 * retry.CallTimeout

const conflictReason = "it was moved, but the destination had a pending task with this ID that was due sooner"

// put returns nil once the destination has every task, so that the source may delete them.
func (m *mover) put(ctx context.Context, records []backend.Record) error {
	for len(records) > 0 {
		left := records[:distinctPrefix(records)]
		records = records[len(left):]
		if err := m.persist(ctx, func() (err error) {
			left, err = m.tryPut(ctx, left)
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

// distinctPrefix ends a batch where an ID comes again, as it can from a source with no Replace.
func distinctPrefix(records []backend.Record) int {
	seen := make(map[[2]string]bool, len(records))
	for i, r := range records {
		if seen[[2]string{r.Queue, r.ID}] {
			return i
		}
		seen[[2]string{r.Queue, r.ID}] = true
	}
	return len(records)
}

// tryPut returns the tasks that failed, and the error of one.
func (m *mover) tryPut(ctx context.Context, records []backend.Record) (failed []backend.Record, fault error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	keep := m.To.Info().Capabilities.ExactCancel
	for i, r := range records {
		if err := limits.Check(r); err != nil {
			return records, fmt.Errorf("%w (in the task %.64q)", err, r.ID)
		}
		records[i].IfExists, records[i].GeneratedID = 0, false
		switch {
		case r.Repeat != "" && !m.To.Info().Repeats:
			return records, fmt.Errorf("%w destination: %s cannot keep the recurring task %.64q; RabbitMQ and RocketMQ need journal=true", backend.ErrInvalid, m.To.Info().Name, r.ID)
		case keep:
			records[i].IfExists = backend.Keep
		case r.Repeat != "": // a journal may still name the series that an earlier move took away
			records[i].IfExists = backend.Replace
		}
	}
	stored := 0
	for i, err := range engine.PutAll(ctx, m.To, records) {
		if err == nil {
			stored++
		} else if errors.Is(err, backend.ErrExists) {
			err = m.yield(ctx, records[i])
		}
		if errors.Is(err, backend.ErrInvalid) {
			err = fmt.Errorf("%w (in the task %.64q)", err, records[i].ID)
		}
		if err != nil {
			failed, fault = append(failed, records[i]), cmp.Or(fault, err)
		}
	}
	m.update(func(r *Report) { r.Pending += stored })
	return failed, fault
}

// yield lets a task give way to the destination's own. That is a copy from an earlier move,
// or its replacement. But one that is due later may well be the newer, and is kept as dead.
func (m *mover) yield(ctx context.Context, r backend.Record) error {
	lister, lists := backend.Optional[backend.Lister](m.To)
	writer, keepsDead := backend.Optional[backend.DeadWriter](m.To)
	if lists && keepsDead {
		theirs, err := lister.Get(ctx, r.Queue, r.ID)
		if err != nil && !errors.Is(err, backend.ErrNotFound) {
			return err
		}
		if err == nil && r.Repeat != "" && r.Repeat == theirs.Repeat && r.Start.Before(theirs.Start) {
			return m.resumeSeries(ctx, r, theirs.Record)
		}
		if err != nil && r.At.After(time.Now()) || err == nil && r.At.After(theirs.At) && (r.Repeat == "" || r.Repeat != theirs.Repeat) {
			if err := writer.PutDead(ctx, r.Queue, []backend.DeadRecord{{Record: r, Reason: conflictReason, DiedAt: time.Now()}}); err != nil {
				return err
			}
			m.update(func(r *Report) { r.Conflicts++ })
			return nil
		}
	}
	m.update(func(r *Report) { r.Skipped++ })
	return nil
}

// resumeSeries gives the result that there would be, had the destination declared the series
// after the move: its payload and headers, at the times of the older series.
func (m *mover) resumeSeries(ctx context.Context, older, declared backend.Record) error {
	older.Payload, older.Headers, older.IfExists = declared.Payload, declared.Headers, backend.Replace
	err := engine.PutAll(ctx, m.To, []backend.Record{older})[0]
	if err == nil {
		m.update(func(r *Report) { r.Pending++ })
	}
	return err
}
