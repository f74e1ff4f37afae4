package doctor

import (
	"strings"
	"testing"
)

func TestASummaryPassesOnlyWhatWasChecked(t *testing.T) {
	for _, c := range []struct {
		statuses []Status
		want     Status
	}{
		{nil, Unknown},
		{[]Status{OK, OK}, OK},
		{[]Status{OK, Unknown}, Unknown},
		{[]Status{Unknown, Warning}, Warning},
		{[]Status{Failure, Warning, OK}, Failure},
	} {
		var findings []Finding
		for _, status := range c.statuses {
			findings = append(findings, Finding{Status: status})
		}
		if got := Summarize(findings); got.Status != c.want || strings.Contains(got.Found, "all is well") != (c.want == OK) {
			t.Errorf("%v: got %+v, want %s", c.statuses, got, c.want)
		}
	}
}
