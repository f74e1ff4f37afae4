package faults

import (
	"errors"
	"regexp"
	"testing"
	"time"

	"github.com/tarry-go/tarry"
)

func TestTheJudge(t *testing.T) {
	at := func(second int) time.Time { return time.Unix(int64(second), 0) }
	const due = 10
	step := func(k kind, version, second int, err error) event {
		return event{Kind: k, ID: "order", Version: version, Time: at(second), Due: at(due), err: err}
	}
	timeout := errors.New("timeout")
	put, start, end := step(scheduled, 1, 0, nil), step(started, 1, 11, nil), step(ended, 1, 12, nil)
	for name, c := range map[string]struct {
		events []event
		exact  bool
		want   string
	}{
		"ran":                       {events: []event{put, start, end}},
		"early":                     {events: []event{put, step(started, 1, 9, nil), end}, want: "early"},
		"never ran":                 {events: []event{put}, want: "lost"},
		"never finished":            {events: []event{put, start}, want: "lost"},
		"never acknowledged":        {events: []event{step(scheduled, 1, 0, timeout)}},
		"perhaps cancelled":         {events: []event{put, step(cancelled, 1, 1, timeout)}},
		"not found, and never ran":  {events: []event{put, step(cancelled, 1, 1, tarry.ErrNotFound)}, want: "lost"},
		"cancelled in time":         {events: []event{put, step(cancelled, 1, 1, nil), start, end}, want: "cancelled"},
		"cancelled late":            {events: []event{put, step(cancelled, 1, due, nil), start, end}},
		"cancelled late, exactly":   {events: []event{put, step(cancelled, 1, due, nil), start, end}, exact: true, want: "cancelled"},
		"a stray write may follow":  {events: []event{step(scheduled, 1, 0, timeout), put, step(cancelled, 1, 1, nil), start, end}},
		"only the old version ran":  {events: []event{put, start, end, step(scheduled, 2, 13, nil)}, want: "lost"},
		"the replaced version runs": {events: []event{put, step(scheduled, 2, 1, nil), start, step(ended, 2, 12, nil)}, want: "replaced"},
	} {
		h, report := newHistory(), Report{Seed: 42}
		for _, e := range c.events {
			h.add(e)
		}
		h.judge(&report, tarry.Capabilities{Cancel: true, Replace: true, ExactCancel: c.exact})
		told := regexp.MustCompile(`(?s)^seed 42.*"order" [^:]*` + c.want + `.*Schedule v1`)
		if err := report.Err(); (err == nil) != (c.want == "") || err != nil && !told.MatchString(err.Error()) {
			t.Errorf("%s: got %v, want %q with the seed and the history", name, err, c.want)
		}
	}
}
