package conformance

import (
	"slices"
	"time"

	"github.com/tarry-go/tarry"
)

// A Report holds what [Run] found.
type Report struct {
	Backend      string             `json:"backend"`
	Capabilities tarry.Capabilities `json:"capabilities"`
	Cases        []CaseResult       `json:"cases"`

	// Accuracy is the backend's, and Floor is time.AfterFunc's on the same load.
	Accuracy Accuracy `json:"accuracy"`
	Floor    Accuracy `json:"floor"`
}

// Passed reports whether cases ran, and all of them passed.
func (r Report) Passed() bool {
	return len(r.Cases) > 0 && !slices.ContainsFunc(r.Cases, func(c CaseResult) bool { return !c.Passed })
}

// A CaseResult is the finding of one case.
type CaseResult struct {
	Name    string        `json:"name"`
	Promise string        `json:"promise"` // what the case checks
	Passed  bool          `json:"passed"`
	Elapsed time.Duration `json:"elapsed_ns"`

	// For a case that failed: what went wrong, and what tarry logged.
	Failure string `json:"failure,omitempty"`
	Log     string `json:"log,omitempty"`
}
