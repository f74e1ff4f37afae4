package inspect

import (
	"context"
	"iter"
	"time"

	"github.com/tarry-go/tarry"
)

const (
	// maxWalk is how long a grouping or a search reads before it shows what it has.
	maxWalk = 20 * time.Second

	// Pages start small, since the tasks may be large, and grow to fit pageBytes.
	firstPageSize = 32
	maxPageSize   = 500
	pageBytes     = 16 << 20
)

// A listing is one of tarry's, of one queue.
type listing[T any] struct {
	list    func(tarry.Page) (tasks []T, next string, err error)
	payload func(T) []byte
}

type listFunc[T any] = func(context.Context, tarry.Scheduler, string, tarry.Page) ([]T, string, error)

func liveListing(ctx context.Context, s tarry.Scheduler, queue string, list listFunc[tarry.StoredTask]) listing[tarry.StoredTask] {
	return listing[tarry.StoredTask]{
		list:    func(p tarry.Page) ([]tarry.StoredTask, string, error) { return list(ctx, s, queue, p) },
		payload: func(t tarry.StoredTask) []byte { return t.Payload },
	}
}

func deadListing(ctx context.Context, s tarry.Scheduler, queue string) listing[tarry.DeadTask] {
	return listing[tarry.DeadTask]{
		list:    func(p tarry.Page) ([]tarry.DeadTask, string, error) { return tarry.ListDead(ctx, s, queue, p) },
		payload: func(t tarry.DeadTask) []byte { return t.Payload },
	}
}

func (l listing[T]) sizeAfter(tasks []T) int {
	largest := 1
	for _, t := range tasks {
		largest = max(largest, len(l.payload(t)))
	}
	return max(1, min(maxPageSize, pageBytes/largest))
}

// pages yields the tasks from a cursor on, and stops at the first error.
func (l listing[T]) pages(after string) iter.Seq2[[]T, error] {
	return func(yield func([]T, error) bool) {
		for page := (tarry.Page{After: after, Limit: firstPageSize}); ; {
			tasks, next, err := l.list(page)
			page = tarry.Page{After: next, Limit: l.sizeAfter(tasks)}
			if !yield(tasks, err) || err != nil || next == "" {
				return
			}
		}
	}
}

// search returns the rows of up to PageSize tasks that match, and the cursor from which to
// go on. After maxWalk it returns fewer.
func (l listing[T]) search(after string, matches func(T) bool, rowOf func(T) Row) (found Page, err error) {
	began := time.Now()
	for page := (tarry.Page{After: after, Limit: PageSize}); ; {
		tasks, next, err := l.list(page)
		if err != nil {
			return Page{}, err
		}
		rows, fit := found.Rows, len(tasks)
		for i, t := range tasks {
			if !matches(t) {
				continue
			}
			if len(rows) == PageSize {
				fit = i
				break
			}
			rows = append(rows, rowOf(t))
		}
		if fit < len(tasks) { // only the end of a page has a cursor
			page.Limit = fit
			continue
		}
		found = Page{Rows: rows, Next: next}
		if next == "" || len(rows) == PageSize || time.Since(began) > maxWalk {
			return found, nil
		}
		page = tarry.Page{After: next, Limit: l.sizeAfter(tasks)}
	}
}
