package tarrytest

import (
	"os"
	"strings"
	"testing"

	"github.com/tarry-go/tarry/conformance"
)

// Conform is conformance.Test, or with TARRY_TEST_CASES=A,B only those cases.
func Conform(t *testing.T, open conformance.Factory) {
	t.Helper()
	only := os.Getenv("TARRY_TEST_CASES")
	if only == "" {
		conformance.Test(t, open)
		return
	}
	ConformIn(t, open, strings.Split(only, ",")...)
}

// ConformIn runs some cases of the suite.
func ConformIn(t *testing.T, open conformance.Factory, cases ...string) {
	t.Helper()
	report, err := conformance.Run(t.Context(), open, conformance.Options{Cases: cases})
	Must(t, err)
	for _, result := range report.Cases {
		if !result.Passed {
			t.Errorf("%s: %s\n%s", result.Name, result.Failure, result.Log)
		}
	}
}
