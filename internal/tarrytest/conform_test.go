package tarrytest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tarry-go/tarry/conformance"
)

// A recorder takes what a helper would have told its test.
type recorder struct {
	testing.TB
	logs, errors strings.Builder
}

func (r *recorder) Logf(format string, args ...any)   { fmt.Fprintf(&r.logs, format, args...) }
func (r *recorder) Errorf(format string, args ...any) { fmt.Fprintf(&r.errors, format, args...) }

func TestOnlyAKnownFailureIsExcused(t *testing.T) {
	known := []string{"Once"}
	var excused, other recorder
	judge(&excused, conformance.CaseResult{Name: "Once", Failure: "it ran twice"}, known)
	if excused.errors.Len() > 0 || !strings.Contains(excused.logs.String(), "it ran twice") {
		t.Errorf("a known failure gave the errors %q and the log %q", &excused.errors, &excused.logs)
	}
	judge(&other, conformance.CaseResult{Name: "NeverLost", Failure: "it never ran"}, known)
	if !strings.Contains(other.errors.String(), "it never ran") {
		t.Errorf("another failure gave the errors %q", &other.errors)
	}
}

func TestAKnownFailureMustNameACase(t *testing.T) {
	var r recorder
	checkNames(&r, conformance.Report{Cases: []conformance.CaseResult{{Name: "Once"}}}, []string{"Once", "Twice"})
	if got := r.errors.String(); !strings.Contains(got, "Twice") || strings.Contains(got, "Once") {
		t.Errorf("got the errors %q, want one about Twice", got)
	}
}
