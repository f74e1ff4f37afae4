package conformance

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
)

func removal(t *trial) {
	remover, ok := backend.Optional[backend.Remover](t.backend)
	if !ok {
		return
	}
	at := time.Now().Add(time.Hour)
	for _, id := range []string{"cancelled", "replaced", "unchanged"} {
		t.schedule(tarry.Task{ID: id, At: at, Payload: []byte("old"), Headers: map[string]string{"a": "1", "b": "2"}})
	}
	listed, err := remover.List(t.ctx, t.queue, backend.Cursor{}, 10)
	if err != nil || len(listed) != 3 {
		t.failf("List returned %d tasks and %v, want 3", len(listed), err)
	}
	t.expect("Cancel", t.s.Cancel(t.ctx, t.queue, "cancelled"), nil)
	t.schedule(tarry.Task{ID: "replaced", At: at, Payload: []byte("new"), Headers: listed[1].Headers})

	errs := remover.Remove(t.ctx, t.queue, listed)
	switch {
	case !t.info.Capabilities.ExactCancel:
		t.expect("Remove", cmp.Or(errs...), nil)
	case len(errs) != 3:
		t.failf("Remove returned %v, want an answer for each task", errs)
	default:
		t.expect("Remove of a cancelled task", errs[0], backend.ErrNotFound)
		t.expect("Remove of a replaced task", errs[1], backend.ErrNotFound)
		t.expect("Remove of an unchanged task", errs[2], nil)
	}
	if left, _, err := tarry.List(t.ctx, t.s, t.queue, tarry.Page{}); err != nil || len(left) != 1 || string(left[0].Payload) != "new" {
		t.failf("List returned %+v and %v, want only the replacement", left, err)
	}
}

func deadFromElsewhere(t *trial) {
	writer, ok := backend.Optional[backend.DeadWriter](t.backend)
	if !ok {
		return
	}
	died := time.Now().Add(-30 * 24 * time.Hour).Truncate(time.Second)
	task := backend.DeadRecord{Reason: "no stock: é", DiedAt: died, Record: backend.Record{
		Queue: t.queue, ID: "\x00\xff", Payload: []byte{0, 255}, Headers: map[string]string{"\xff": "\x00"},
		At: died.Add(-time.Minute + 1), FirstAt: died.Add(-time.Hour + 1), Attempt: 7,
	}}
	twin := task
	twin.Payload, twin.Headers = nil, nil
	t.expect("PutDead", writer.PutDead(t.ctx, t.queue, []backend.DeadRecord{task, twin}), nil)

	listed, _, err := tarry.ListDead(t.ctx, t.s, t.queue, tarry.Page{})
	t.expect("ListDead", err, nil)
	for _, want := range []backend.DeadRecord{task, twin} {
		if len(listed) != 2 || !slices.ContainsFunc(listed, func(got tarry.DeadTask) bool {
			return got.ID == want.ID && bytes.Equal(got.Payload, want.Payload) && maps.Equal(got.Headers, want.Headers) && got.Attempt == want.Attempt &&
				got.At.Equal(want.At) && got.FirstAt.Equal(want.FirstAt) && got.Reason == want.Reason && got.DiedAt.Equal(died)
		}) {
			t.failf("ListDead returned %+v, want two tasks, and among them %+v", listed, want)
		}
	}
}
