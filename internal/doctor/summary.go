package doctor

import "fmt"

// A Summary is the last finding of a report. It has the worst status of the others.
type Summary struct {
	Finding
	Counts map[Status]int `json:"counts"`
}

// Summarize is OK only if every finding is, and there are some.
func Summarize(findings []Finding) Summary {
	counts := map[Status]int{OK: 0, Unknown: 0, Warning: 0, Failure: 0}
	for _, f := range findings {
		counts[f.Status]++
	}
	status, verdict := OK, "all is well"
	switch {
	case counts[Failure] > 0:
		status, verdict = Failure, "a guarantee does not hold"
	case counts[Warning] > 0:
		status, verdict = Warning, "a guarantee holds in fewer cases than it could"
	case counts[Unknown] > 0 || counts[OK] == 0:
		status, verdict = Unknown, "not everything could be checked"
	}
	found := fmt.Sprintf("%d ok, %d unknown, %d warning, %d failure: %s", counts[OK], counts[Unknown], counts[Warning], counts[Failure], verdict)
	return Summary{Finding: Finding{Check: "summary", Status: status, Found: found}, Counts: counts}
}
