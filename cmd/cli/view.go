package cli

import (
	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/internal/taskspec"
)

func viewOf(t tarry.Task) taskspec.View { return taskspec.ViewOf(taskspec.Task(t)) }

func plannedView(t tarry.Task) taskspec.View {
	v := viewOf(t)
	v.Next = plannedTimes(t)
	return v
}

func storedView(t tarry.StoredTask) taskspec.View {
	v := viewOf(t.Task)
	v.State, v.Undecodable, v.Attempt, v.LastError = taskspec.State(t.Running, t.Err), t.Err != nil, t.Attempt, t.LastError
	return v
}

func deadView(t tarry.DeadTask, state string) taskspec.View {
	v := viewOf(t.Task)
	v.State, v.Undecodable, v.Attempt = state, t.Err != nil, t.Attempt
	v.Key, v.DiedAt, v.Reason = t.Key, t.DiedAt.UTC(), t.Reason
	return v
}
