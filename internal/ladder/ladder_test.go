package ladder_test

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tarry-go/tarry/internal/ladder"
)

func durations(low, high time.Duration) *rapid.Generator[time.Duration] {
	return rapid.Map(rapid.Int64Range(int64(low), int64(high)), func(n int64) time.Duration { return time.Duration(n) })
}

func drawLadder(t *rapid.T) ladder.Ladder {
	rungs := rapid.SliceOfNDistinct(durations(time.Second, time.Hour), 1, 20, rapid.ID).Draw(t, "rungs")
	slices.Sort(rungs)
	return ladder.Ladder{Rungs: rungs, Margin: durations(0, time.Second).Draw(t, "margin")}
}

func TestNextIsTheLongestRungThatFits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l, remaining := drawLadder(t), durations(-time.Hour, 2*time.Hour).Draw(t, "remaining")
		want := -1
		for i, rung := range l.Rungs {
			if rung+l.Margin <= remaining {
				want = i
			}
		}
		if got, ok := l.Next(remaining); ok != (want >= 0) || ok && got != want {
			t.Fatalf("got %d, %t; want %d", got, ok, want)
		}
	})
}

func TestPlanAddsUpToTheDelay(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l, delay := drawLadder(t), durations(0, 3*time.Hour).Draw(t, "delay")
		hops, hold := l.Plan(delay)
		sum := hold
		for _, hop := range hops {
			sum += hop
		}
		if sum != delay || hold >= l.Hold() || len(hops) > 0 && hold < l.Margin {
			t.Fatalf("hops %v and a hold of %v", hops, hold)
		}
	})
}

func TestHopsWithinTheMarginAreNeverLate(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l, remaining := drawLadder(t), durations(0, 10*time.Minute).Draw(t, "delay")
		for rung, ok := l.Next(remaining); ok; rung, ok = l.Next(remaining) {
			remaining -= l.Rungs[rung] + durations(0, l.Margin).Draw(t, "lateness")
		}
		if remaining < 0 {
			t.Fatalf("the task arrived %v late", -remaining)
		}
	})
}
