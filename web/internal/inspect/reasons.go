package inspect

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/web/internal/problem"
)

const (
	shownReasons   = 12
	countedReasons = 10_000
)

// Reasons counts a queue's dead tasks by why they died.
type Reasons struct {
	Groups  []Group // the largest, in order
	Others  int     // the tasks that are in none of them
	Total   int
	Partial bool // only some were counted
}

// A Group is the dead tasks that have one reason.
type Group struct {
	Reason string
	Count  int
}

func (r *Reader) readReasons(ctx context.Context, queue string) (all Reasons, _ error) {
	counts, began, outOfTime := map[string]int{}, time.Now(), false
	for tasks, err := range deadListing(ctx, r.scheduler, queue).pages("") {
		if err != nil {
			return Reasons{}, err
		}
		if outOfTime { // only another page shows that some are left
			all.Partial = true
			break
		}
		for _, t := range tasks {
			if reason := groupOf(t); len(counts) < countedReasons || counts[reason] > 0 {
				counts[reason]++
			}
		}
		all.Total, outOfTime = all.Total+len(tasks), time.Since(began) > maxWalk
	}
	for reason, n := range counts {
		all.Groups = append(all.Groups, Group{reason, n})
	}
	slices.SortFunc(all.Groups, func(a, b Group) int { return cmp.Or(b.Count-a.Count, cmp.Compare(a.Reason, b.Reason)) })
	all.Groups, all.Others = slices.Clone(all.Groups[:min(len(all.Groups), shownReasons)]), all.Total
	for _, g := range all.Groups {
		all.Others -= g.Count
	}
	return all, nil
}

// Shorter numbers, such as HTTP's statuses, tell one cause from another.
var longNumber = regexp.MustCompile(`\d{4,}`)

// groupOf leaves out of a reason what differs between tasks that died of one cause: a stack
// trace, the task's own ID, and numbers such as ports and amounts.
func groupOf(t tarry.DeadTask) string {
	const maxBytes, distinctID = 200, 4
	reason, _, _ := strings.Cut(strings.TrimSpace(t.Reason), "\n")
	reason = problem.Redact(reason)
	if len(t.ID) >= distinctID {
		reason = strings.ReplaceAll(reason, t.ID, "‹id›")
	}
	return cmp.Or(excerpt(longNumber.ReplaceAllString(reason, "‹n›"), maxBytes), "‹none›")
}
