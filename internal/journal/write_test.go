package journal

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/tarry-go/tarry/internal/retry"
)

var errDown = errors.New("the broker is down")

func down(context.Context) error { return errDown }

func TestATaskWhoseScheduleHadNoAnswerIsReplacedByTheNextTry(t *testing.T) {
	for name, answer := range map[string]func(fixture) error{
		"only the answer is lost": func(fixture) error { return errDown },
		"the broker goes down":    func(f fixture) error { f.log.beforeAppend(down); return errDown },
		"the mark fails":          func(f fixture) error { f.log.beforeAppend(down); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			onFakeClock(t, func(f fixture) {
				first, err := f.put(f.Context(), "id", func() error { return answer(f) })
				if err == nil {
					f.Fatal("Put returned nil")
				}
				f.log.beforeAppend(nil)
				second := f.schedule("id")
				f.expectToStand(first, false)
				f.expectToStand(second, true)
			})
		})
	}
}

func TestAnAbandonedCancelDropsNoLaterTask(t *testing.T) {
	onFakeClock(t, func(f fixture) {
		f.cancel("other")
		f.log.beforeAppend(func(ctx context.Context) error {
			f.log.beforeAppend(nil)
			return retry.Sleep(ctx, 3*time.Second)
		})
		ctx, giveUp := context.WithTimeout(f.Context(), time.Second)
		defer giveUp()
		if f.j.Cancel(ctx, "q", "id") == nil {
			f.Fatal("Cancel returned nil")
		}
		s := f.schedule("id")
		time.Sleep(time.Minute)
		f.expectToStand(s, true)
	})
}
