package journal

import (
	"sync"
	"testing"
	"time"
)

func TestOldTasksNowAndThenDoNotKeepEveryMark(t *testing.T) {
	onFakeClock(t, func(f fixture) {
		var waiting []*Stamp
		for range 48 {
			waiting = append(waiting, f.schedule(time.Now().String()))
			f.keepBusy(time.Hour)
			if len(waiting) == 3 {
				f.expectToStand(waiting[0], true)
				waiting = waiting[1:]
			}
		}
		f.reader.mu.Lock()
		defer f.reader.mu.Unlock()
		if kept := time.Since(f.reader.index.from); kept > 10*time.Hour {
			f.Errorf("it keeps the marks of %v", kept)
		}
	})
}

func TestAnOldTaskHoldsUpNoOther(t *testing.T) {
	onFakeClock(t, func(f fixture) {
		f.log.perRead = 10 * time.Millisecond
		old := f.schedule("old")
		f.cancel("old")
		f.keepBusy(6 * time.Hour)
		f.must(f.reader.Load(f.Context()))
		var checking sync.WaitGroup
		checking.Go(func() { f.expectToStand(old, false) })
		time.Sleep(100 * time.Millisecond)
		began := time.Now()
		f.expectToStand(f.schedule("new"), true)
		if took := time.Since(began); took > 100*time.Millisecond {
			f.Errorf("a new task waited for %v", took)
		}
		checking.Wait()
	})
}
