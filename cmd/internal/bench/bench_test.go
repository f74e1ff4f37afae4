package bench

import (
	"context"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	_ "github.com/tarry-go/tarry/backend/memory"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

// A flawed system shifts every task, and drops the seventh of a batch.
type flawed struct {
	System
	shift time.Duration
}

func (f flawed) Schedule(ctx context.Context, tasks ...Task) error {
	for i, t := range tasks {
		t.At = t.At.Add(f.shift)
		if i != 7 {
			_ = f.System.Schedule(ctx, t) // a timer cannot fail
		}
	}
	return nil
}

func shifted(name string, shift time.Duration) Subject {
	return Subject{Name: name, Only: []string{"steady"}, Open: func(ctx context.Context, n int) (System, error) {
		system, err := Timers()[0].Open(ctx, n)
		return flawed{system, shift}, err
	}}
}

func TestFiguresAreWhatHappened(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const hostile = `<script>alert("&")</script>`
		subjects := []Subject{Tarry("memory://"), shifted(hostile, 40*time.Millisecond), shifted("early", -time.Millisecond)}
		report, err := Run(t.Context(), subjects, Options{Workloads: []string{"steady", "burst", "drain", "ramp", "mixed", "orders", "idle"}, Verify: true, Progress: func(string) {}})
		tarrytest.Must(t, err)
		exact, late, early := report.Rows[0].Figures, report.Rows[1].Figures, report.Rows[2].Figures
		if exact["steady.max"] != 0 || exact["ramp.rate"] != 10_000 || exact["orders.lost"] != 0 || exact["burst.rate"] == 0 || exact["drain.rate"] == 0 {
			t.Errorf("an exact system measured %v", exact)
		}
		if p50 := late["steady.p50"]; p50 < 40 || p50 > 40.1 || late["steady.lost"] != 1 || early["steady.early"] != 999 {
			t.Errorf("flawed systems measured %v and %v", late, early)
		}

		var html strings.Builder
		tarrytest.Must(t, report.WriteHTML(&html))
		svg, err := report.LatenessChart()
		tarrytest.Must(t, err)
		if text := html.String() + string(svg); strings.Contains(text, "<script") || !strings.Contains(text, "&lt;script") || !strings.Contains(text, "Verified by") {
			t.Errorf("the page has a raw name, or lacks a part:\n%.3000s", text)
		}
	})
}

func TestSeedsGiveAMedianAndASpread(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shifts := []time.Duration{2 * time.Millisecond, 0, time.Millisecond}
		uneven := Subject{Name: "uneven", Open: func(ctx context.Context, n int) (System, error) {
			defer func() { shifts = shifts[1:] }()
			return shifted("", shifts[0]).Open(ctx, n)
		}}
		report, err := Run(t.Context(), append(Timers(), uneven), Options{Workloads: []string{"steady"}, Seeds: 3, Progress: func(string) {}})
		tarrytest.Must(t, err)
		for _, row := range report.Rows[:len(Timers())] {
			if row.Figures["steady.max"]+row.Figures["steady.early"]+row.Figures["steady.lost"] != 0 {
				t.Errorf("%s measured %v", row.Name, row.Figures)
			}
		}
		var text strings.Builder
		tarrytest.Must(t, report.WriteText(&text))
		if !regexp.MustCompile(`uneven +1 \(0-2\) `).MatchString(text.String()) {
			t.Errorf("the tables lack the spread:\n%s", &text)
		}
	})
}
