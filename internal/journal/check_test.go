package journal

import (
	"reflect"
	"testing"
	"time"

	"github.com/tarry-go/tarry/backend"
)

func TestATaskWithNoMarkCanBeCancelledAfterAHop(t *testing.T) {
	onFakeClock(t, func(f fixture) {
		f.cancel("other")
		unmarked := newStamp(backend.Record{ID: "id"}, time.Now())
		time.Sleep(time.Minute)
		f.reader.CheckHops(f.Context(), []*Stamp{unmarked})
		time.Sleep(time.Minute)
		f.cancel("id")
		f.expectToStand(unmarked, false)
	})
}

func TestAWorkerThatFindsNoJournalLeavesAStampAsItIs(t *testing.T) {
	onFakeClock(t, func(f fixture) {
		s := f.schedule("id")
		f.reader.CheckHops(f.Context(), []*Stamp{s})
		s.stored.Log = 7
		before := *s
		time.Sleep(time.Hour)
		lost := New(Config{Log: &sliceLog{}, Logger: f.j.Logger}).NewReader(f.Context(), "q")
		defer lost.Close()
		lost.CheckHops(f.Context(), []*Stamp{s})
		if !reflect.DeepEqual(*s, before) {
			f.Errorf("the stamp went from %+v to %+v", before, *s)
		}
	})
}

func TestAnUncheckedTaskComesBackBeforeItsMarksAreForgotten(t *testing.T) {
	onFakeClock(t, func(f fixture) {
		for age, want := range map[time.Duration]time.Duration{
			time.Second: Horizon, 30 * time.Minute: 90 * time.Minute, Horizon: time.Minute, Horizon + time.Hour: time.Hour, 24 * time.Hour: Horizon,
		} {
			task := Encode(backend.Record{}, newStamp(backend.Record{}, time.Now().Add(-age)))
			if got := LongestHop(task, Horizon); got != want {
				f.Errorf("unchecked for %v: got %v, want %v", age, got, want)
			}
		}
	})
}
