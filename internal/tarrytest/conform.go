package tarrytest

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tarry-go/tarry/conformance"
)

// Conform is conformance.Test for a backend that is known to fail the named cases.
// They still run, and their failures are logged. Any other failure fails the test,
// and so does a name that is no case. TARRY_TEST_CASES=A,B runs only those cases.
func Conform(t *testing.T, open conformance.Factory, knownFailures ...string) {
	t.Helper()
	only := strings.FieldsFunc(os.Getenv("TARRY_TEST_CASES"), func(r rune) bool { return r == ',' })
	report, err := conformance.Run(t.Context(), open, conformance.Options{Cases: only})
	for _, result := range report.Cases {
		t.Run(result.Name, func(t *testing.T) { judge(t, result, knownFailures) })
	}
	Must(t, err)
	if len(only) > 0 {
		return
	}
	checkNames(t, report, knownFailures)
	t.Logf("%s: %v", report.Backend, report.Accuracy)
	t.Logf("time.AfterFunc: %v", report.Floor)
}

func judge(tb testing.TB, result conformance.CaseResult, knownFailures []string) {
	switch known := slices.Contains(knownFailures, result.Name); {
	case known && result.Passed: // no error, since a fault of timing does not show every time
		tb.Logf("passed in %v, though it is listed as a known failure", result.Elapsed)
	case known:
		tb.Logf("known failure, after %v: %s", result.Elapsed, result.Failure)
	case !result.Passed:
		tb.Errorf("%s\n%s\n%s", result.Promise, result.Failure, result.Log)
	}
}

func checkNames(tb testing.TB, report conformance.Report, knownFailures []string) {
	for _, name := range knownFailures {
		if !slices.ContainsFunc(report.Cases, func(c conformance.CaseResult) bool { return c.Name == name }) {
			tb.Errorf("the known failure %q is no case of the suite", name)
		}
	}
}
