package faults

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tarry-go/tarry"
)

func stepOf(k kind, occurrence, second int) event {
	return event{Kind: k, ID: "report", Time: at(second), Due: at(occurrence), Occurrence: at(occurrence), Attempt: 1, Worker: 1}
}

func ran(occurrence, from, to int) []event {
	return []event{stepOf(started, occurrence, from), stepOf(ended, occurrence, to)}
}

func onTime(occurrences ...int) (events []event) {
	for _, o := range occurrences {
		events = append(events, ran(o, o, o)...)
	}
	return events
}

// The series is first due at 10, its worker is killed at 21, and it is steady from 39.
func TestTheJudgeOfSeries(t *testing.T) {
	retried := []event{stepOf(started, 40, 40), stepOf(started, 40, 41), stepOf(ended, 40, 41)}
	retried[0].Retried, retried[1].Retried, retried[1].Attempt = true, true, 2
	cut := []event{stepOf(started, 20, 20)}
	for name, c := range map[string]struct {
		runs   [][]event
		broker bool
		want   []string
		counts Series
	}{
		"on time":                        {runs: [][]event{onTime(10, 12, 40, 42)}},
		"late, and so skipping":          {runs: [][]event{ran(40, 45, 45), onTime(46)}},
		"retried":                        {runs: [][]event{retried, onTime(42)}},
		"running when the test ends":     {runs: [][]event{onTime(40), {stepOf(started, 42, 42)}}},
		"cut short by the kill":          {runs: [][]event{cut, ran(20, 23, 23), onTime(24, 40)}, counts: Series{Repeated: 1}},
		"a stale copy after the kill":    {runs: [][]event{onTime(20, 22), ran(20, 23, 25), onTime(24, 26, 40)}, counts: Series{Repeated: 1}},
		"a broker's two successors":      {runs: [][]event{onTime(20, 32, 32, 40)}, broker: true, counts: Series{Repeated: 1}},
		"the kill's rival, run late":     {runs: [][]event{onTime(20), ran(20, 23, 23), ran(22, 25, 25), ran(24, 25, 27), onTime(26, 40)}, counts: Series{Repeated: 1}},
		"a rival with no fault":          {runs: [][]event{onTime(10), ran(12, 15, 15), ran(14, 15, 17), onTime(16, 40)}, want: []string{"overlapped"}, counts: Series{Overlapped: 1}},
		"early":                          {runs: [][]event{ran(12, 11, 12), onTime(40)}, want: []string{"started early"}},
		"off its grid":                   {runs: [][]event{onTime(10, 41)}, want: []string{"left its grid"}, counts: Series{OffGrid: 1}},
		"before its first time":          {runs: [][]event{onTime(8, 40)}, want: []string{"left its grid"}, counts: Series{OffGrid: 1}},
		"never ran":                      {want: []string{"ended"}, counts: Series{Ended: 1}},
		"ended by the kill":              {runs: [][]event{onTime(18, 20)}, want: []string{"ended"}, counts: Series{Ended: 1}},
		"only an old occurrence ran":     {runs: [][]event{ran(20, 41, 41)}, want: []string{"ended"}, counts: Series{Ended: 1}},
		"went on without an occurrence":  {runs: [][]event{cut, onTime(24, 40)}, want: []string{"lost an occurrence"}},
		"a rival's occurrence, skipped":  {runs: [][]event{onTime(20), {stepOf(started, 22, 22)}, ran(20, 23, 23), onTime(24, 40)}, counts: Series{Repeated: 1}},
		"twice when steady":              {runs: [][]event{onTime(40, 40)}, want: []string{"forked", "repeats"}, counts: Series{Repeated: 1, Forked: 1}},
		"the kill's repeat, when steady": {runs: [][]event{onTime(20), ran(20, 41, 41), onTime(42)}, want: []string{"forked"}, counts: Series{Repeated: 1, Forked: 1}},
		"two in a period when steady":    {runs: [][]event{ran(40, 42, 42), ran(42, 43, 43)}, want: []string{"forked"}, counts: Series{Forked: 1}},
		"side by side when steady":       {runs: [][]event{ran(40, 40, 43), onTime(42)}, want: []string{"forked"}, counts: Series{Forked: 1}},
		"side by side with no fault":     {runs: [][]event{ran(10, 10, 13), onTime(12, 40)}, want: []string{"overlapped"}, counts: Series{Overlapped: 1}},
		"side by side in a restart":      {runs: [][]event{onTime(28), ran(30, 30, 33), onTime(32, 40)}, want: []string{"overlapped"}, counts: Series{Overlapped: 1}},
		"twice with no fault":            {runs: [][]event{onTime(10, 10, 40)}, want: []string{"repeats"}, counts: Series{Repeated: 1}},
		"more than the kill allows":      {runs: [][]event{onTime(20), ran(20, 23, 23), ran(20, 24, 24), ran(20, 25, 25), onTime(40)}, want: []string{"repeats"}, counts: Series{Repeated: 3}},
		"a broker's fork that lives on":  {runs: [][]event{onTime(20, 22, 22, 32, 32, 40)}, broker: true, want: []string{"repeats"}, counts: Series{Repeated: 2}},
	} {
		j := judge{has: tarry.Capabilities{ExactCancel: !c.broker}, lease: 2 * time.Second, incidents: []*incident{
			{name: "no fault", graceful: true},
			{name: "kill", began: at(21), mended: at(21), workers: []int{1}, handlers: 1},
			{name: "restart", began: at(30), mended: at(34), workers: []int{1}, graceful: true},
		}}
		marks := []event{{Kind: declared, ID: "report", Called: at(0), Time: at(0), Due: at(due)}, {Kind: steadied, ID: "report", Time: at(39)}}
		report := j.reportOn(slices.Concat(marks, slices.Concat(c.runs...)))
		if !slices.EqualFunc(report.Violations, c.want, func(violation, want string) bool {
			headline, history, _ := strings.Cut(violation, "\n")
			return strings.Contains(headline, want) && strings.Contains(history, string(declared))
		}) {
			t.Errorf("%s: got %q, want %q with the history", name, report.Violations, c.want)
		}
		c.counts.Count, c.counts.Occurrences = 1, report.Series.Occurrences
		if report.Series != c.counts || report.Tasks != 0 {
			t.Errorf("%s: got %+v and %d tasks, want %+v and none", name, report.Series, report.Tasks, c.counts)
		}
	}
}

func TestARunThatWasCutShortEndsNoSeries(t *testing.T) {
	events := append(onTime(10, 12), event{Kind: declared, ID: "report", Time: at(0), Due: at(due)})
	report := judge{incidents: []*incident{{name: "no fault", graceful: true}}}.reportOn(events)
	if want := "1 series: 2 occurrences, 0 repeated; 0 ended, 0 forked"; report.Err() != nil || !strings.Contains(report.String(), want) {
		t.Errorf("got %v and %q, want %q", report, report.Violations, want)
	}
}

func TestADeployInterruptsNoOccurrence(t *testing.T) {
	events := append(ran(10, 10, 12), stepOf(interrupted, 10, 11), event{Kind: declared, ID: "report", Time: at(0), Due: at(due)})
	report := judge{incidents: []*incident{{name: "a deploy", graceful: true}}, quiet: true}.reportOn(events)
	if report.Interrupted != 1 || len(report.Violations) != 1 {
		t.Errorf("got %v and %q, want one interrupted", report, report.Violations)
	}
}
