package inspect

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/internal/limits"
	"github.com/tarry-go/tarry/web/internal/problem"
)

// PageSize is how many tasks are shown at a time.
const PageSize = 50

// A Kind is which tasks a page has.
type Kind string

// The kinds.
const (
	Pending   Kind = "pending"
	Running   Kind = "running"
	Recurring Kind = "recurring"
	Dead      Kind = "dead"
)

// A Query asks for a page.
type Query struct {
	Queue  string
	Kind   Kind
	After  string
	Filter Filter // for Dead
}

// A Page is part of a listing. Next is the following page's After, or "".
type Page struct {
	Rows []Row
	Next string
}

// A Row has only the start of a task's payload and error, so that a page is small to keep.
type Row struct {
	ID, Key        string
	At             time.Time // when it is due, or when it died
	Attempt        int
	Repeat         string
	Payload, Error string
	Running        bool
}

func (r *Reader) readPage(ctx context.Context, q Query) (Page, error) {
	pending, running := liveListing(ctx, r.scheduler, q.Queue, tarry.List), liveListing(ctx, r.scheduler, q.Queue, tarry.ListRunning)
	all := func(tarry.StoredTask) bool { return true }
	switch q.Kind {
	case Running:
		return running.search(q.After, all, liveRow)
	case Recurring:
		return readSeries(pending, running, q.After)
	case Dead:
		return deadListing(ctx, r.scheduler, q.Queue).search(q.After, q.Filter.matches, deadRow)
	}
	return pending.search(q.After, all, liveRow)
}

// readSeries searches, since no backend keeps series apart. The first page also has those
// that are running, which would otherwise vanish for as long as they do.
func readSeries(pending, running listing[tarry.StoredTask], after string) (Page, error) {
	repeats := func(t tarry.StoredTask) bool { return t.Repeat != "" }
	page, err := pending.search(after, repeats, liveRow)
	if err != nil || after != "" {
		return page, err
	}
	busy, err := running.search("", repeats, liveRow)
	if err != nil && !errors.Is(err, tarry.ErrUnsupported) {
		return Page{}, err
	}
	page.Rows = slices.Concat(busy.Rows, slices.DeleteFunc(page.Rows, func(row Row) bool {
		return slices.ContainsFunc(busy.Rows, func(started Row) bool { return started.ID == row.ID })
	}))
	return page, nil
}

func liveRow(t tarry.StoredTask) Row {
	row := rowOf(t.Delivery, cmp.Or(errorText(t.Err), t.LastError))
	row.Running = t.Running
	return row
}

func deadRow(t tarry.DeadTask) Row {
	row := rowOf(t.Delivery, t.Reason)
	row.Key, row.At = t.Key, t.DiedAt
	return row
}

func rowOf(d tarry.Delivery, failure string) Row {
	const payloadBytes, errorBytes = 60, 160
	payload := string(d.Payload[:min(len(d.Payload), 2*payloadBytes)])
	return Row{
		ID: d.ID, At: d.At, Attempt: d.Attempt, Repeat: d.Repeat,
		Payload: excerpt(payload, payloadBytes), Error: excerpt(problem.Redact(failure), errorBytes),
	}
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return problem.Message(err)
}

func excerpt(text string, bytes int) string {
	if len(text) <= bytes {
		return text
	}
	return limits.Shorten(text, bytes) + "…"
}
