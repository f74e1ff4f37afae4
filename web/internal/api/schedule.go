package api

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/internal/taskspec"
	"github.com/tarry-go/tarry/web/internal/problem"
)

// timePerTask is added to writeTimeout for a batch.
const timePerTask = time.Millisecond

// A result is what has become of one task of a request.
type result struct {
	taskspec.View
	*problem.StatusError // nil if it is stored
}

// receipt is what Schedule has filled in. The caller has the rest.
func receipt(t tarry.Task) taskspec.View {
	return taskspec.ViewOf(taskspec.Task{Queue: t.Queue, ID: t.ID, At: t.At, Repeat: t.Repeat})
}

func (a *API) schedule(w http.ResponseWriter, r *http.Request) {
	tasks, isBatch, err := readTasks(w, r)
	if err != nil {
		problem.OfRead(err).Write(w)
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), writeTimeout+time.Duration(len(tasks))*timePerTask)
	defer cancel()
	if isBatch {
		a.scheduleBatch(ctx, w, tasks)
		return
	}
	task, err := a.Scheduler.Schedule(ctx, tasks[0])
	if err == nil {
		problem.WriteJSON(w, http.StatusCreated, receipt(task))
		return
	}
	answer := struct {
		problem.StatusError
		Retry *taskspec.View `json:"retry,omitempty"`
	}{StatusError: problem.OfWrite(err)}
	if answer.Code == problem.CodeUnknown {
		answer.Retry = new(taskspec.ViewOf(taskspec.Task(task)))
	}
	problem.WriteJSON(w, answer.Status, answer)
}

// scheduleBatch answers with a failure's status unless every task is stored, since a
// client may look at nothing else.
func (a *API) scheduleBatch(ctx context.Context, w http.ResponseWriter, tasks []tarry.Task) {
	tasks, err := a.Scheduler.ScheduleBatch(ctx, tasks)
	each, partial := errors.AsType[*tarry.BatchError](err)
	if err != nil && !partial {
		problem.OfWrite(err).Write(w)
		return
	}
	answer := struct {
		*problem.StatusError
		Results []result        `json:"results"`
		Retry   []taskspec.View `json:"retry,omitempty"`
	}{Results: make([]result, len(tasks))}
	for i, task := range tasks {
		answer.Results[i].View = receipt(task)
		if !partial || each.Errs[i] == nil {
			continue
		}
		failure := problem.OfWrite(each.Errs[i])
		answer.Results[i].StatusError = &failure
		if failure.Code == problem.CodeUnknown {
			answer.Retry = append(answer.Retry, taskspec.ViewOf(taskspec.Task(task)))
		}
		if answer.StatusError == nil || gravity(failure) > gravity(*answer.StatusError) {
			answer.StatusError = &failure
		}
	}
	status := http.StatusCreated
	if answer.StatusError != nil {
		status = answer.Status
	}
	problem.WriteJSON(w, status, answer)
}

// gravity keeps a 409, which a client that uses keep expects, from hiding another failure.
func gravity(p problem.StatusError) int {
	if p.Status == http.StatusConflict {
		return 0
	}
	return p.Status
}
