package api

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/web/internal/inspect"
	"github.com/tarry-go/tarry/web/internal/problem"
)

// Counts are not cached here, so that a producer sees what it has just written.

// counts is a line of tarry stats --json.
type counts struct {
	Queue string `json:"queue"`
	*tarry.QueueCounts
	Paused *bool `json:"paused"`
}

func countsOf(s inspect.Status) counts { return counts{s.Queue, s.Counts, s.Paused} }

func (a *API) count(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), readTimeout)
	defer cancel()
	status := inspect.ReadStatus(ctx, a.Scheduler, queueOf(r))
	if status.Err != nil {
		problem.OfRead(status.Err).Write(w)
		return
	}
	problem.WriteJSON(w, http.StatusOK, countsOf(status))
}

func (a *API) countAll(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), readTimeout)
	defer cancel()
	answer := struct {
		Queues  []counts `json:"queues"`
		LeftOut string   `json:"left_out,omitempty"`
	}{Queues: []counts{}}
	all, err := inspect.ReadOverview(ctx, a.Scheduler)
	if errors.Is(err, tarry.ErrUnsupported) && len(all) > 0 {
		answer.LeftOut, err = problem.Message(err), nil
	}
	for _, status := range all {
		answer.Queues, err = append(answer.Queues, countsOf(status)), cmp.Or(err, status.Err)
	}
	if err != nil {
		problem.OfRead(err).Write(w)
		return
	}
	problem.WriteJSON(w, http.StatusOK, answer)
}
