package journal

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tarry-go/tarry/backend"
)

func TestAPauseOutlivesTheJournalAndEndsEvenIfThatTakesNoEntry(t *testing.T) {
	onFakeClock(t, func(f fixture) {
		f.must(f.j.SetPaused(f.Context(), "q", true))
		f.keepBusy(3 * Horizon)
		var paused atomic.Bool
		worker := f.j.NewReader(backend.WithPause(f.Context(), paused.Store), "q")
		defer worker.Close()
		f.must(worker.Load(f.Context()))
		if !paused.Load() {
			f.Fatal("a new worker does not know of the pause")
		}
		f.log.beforeAppend(func(context.Context) error { return errors.New("the disk is full") })
		if err := f.j.SetPaused(f.Context(), "q", false); err == nil || paused.Load() {
			f.Errorf("after a Resume that answered %v, whether it is paused: %v", err, paused.Load())
		}
	})
}

func TestATaskThatWaitsOutALongPauseIsStillCancelled(t *testing.T) {
	onFakeClock(t, func(f fixture) {
		s := f.schedule("id")
		f.cancel("id")
		time.Sleep(time.Hour)
		if o := f.reader.CheckFailures(f.Context(), []backend.Outcome{{Action: backend.Release}}, func(uint64) *Stamp { return s }); o[0].Action != backend.Done {
			f.Error("it was given back unchecked")
		}
	})
}
