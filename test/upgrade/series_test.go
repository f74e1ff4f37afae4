package upgrade

import (
	"testing"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/test/internal/release"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

// The first release would run a series once, and so end it without a trace.
func TestTheFirstReleaseKeepsASeriesAsDead(t *testing.T) {
	first := release.Build(t, release.Commits[0])
	for _, backend := range backends {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			url := namespace(t, backend)
			old := first.Open(t, url) // so the schema is the release's
			if !old.Has.Replace {
				url = tarrytest.With(url, "journal=true")
			}
			s, series, plain := tarrytest.Open(t, url), newTask("series", time.Second), newTask("plain", time.Second)
			series.Repeat = "@every 1s"
			tarrytest.Schedule(t, s, series)
			old.Schedule(plain)
			old.Work(1)
			dead := awaitDead(t, s)
			awaitSuccess(t, []tarry.Task{plain}, old)
			old.Stop()
			expectSound(t, old.Starts(), []tarry.Task{plain})
			expectWhole(t, dead[0].Delivery, series)

			// An upgraded replica declares it as it starts, and it must not be taken for live.
			// A journal cannot know that it died, so there the manual asks for a cancel.
			if !old.Has.Replace {
				tarrytest.Must(t, s.Cancel(t.Context(), series.Queue, series.ID))
			}
			series.At = time.Time{}
			tarrytest.Schedule(t, s, series)
			tarrytest.Work(t, s, "", nil).Await(series.ID, 2)
		})
	}
}
