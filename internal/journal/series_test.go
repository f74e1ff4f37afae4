package journal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/retry"
)

// declare returns the message that a Schedule of the series stores.
func (f fixture) declare(rule, payload string) (message []byte) {
	f.Helper()
	now := time.Now()
	r := backend.Record{Queue: "q", ID: "series", Repeat: rule, Start: now, At: now, FirstAt: now, Attempt: 1, Payload: []byte(payload)}
	f.must(errors.Join(f.j.Put(f.Context(), []backend.Record{r}, func(_ context.Context, _ []backend.Record, stamps []*Stamp) []error {
		message = Encode(r, stamps[0])
		return []error{nil}
	})...))
	return message
}

// hop returns the message that a worker sends on, or nil if it drops this one.
func (f fixture) hop(worker *Reader, message []byte) []byte {
	f.Helper()
	time.Sleep(2 * staleAfter)
	r, stamp, err := Decode("q", message)
	f.must(err)
	worker.CheckHops(f.Context(), []*Stamp{stamp})
	if stamp.IsSuperseded() {
		return nil
	}
	return Encode(r, stamp)
}

// run returns the record that a handler is given, if any, and the message that follows it.
func (f fixture) run(worker *Reader, message []byte) (ran *backend.Record, next []byte) {
	f.Helper()
	time.Sleep(2 * staleAfter)
	r, stamp, err := Decode("q", message)
	f.must(err)
	claim := worker.Guard(backend.Claim{Record: r}, stamp)
	stands, err := claim.Verify(f.Context())
	f.must(err)
	if !stands {
		return nil, nil
	}
	claim.Record, err = claim.Refresh(f.Context(), r)
	f.must(err)
	again := backend.Outcome{Claim: claim, Action: backend.Retry}
	again.At = time.Now()
	if worker.CheckFailures(f.Context(), []backend.Outcome{again}, func(uint64) *Stamp { return stamp })[0].Action == backend.Retry {
		next = Encode(again.Record, stamp)
		worker.Retried(next)
	}
	return &claim.Record, next
}

func (f fixture) newWorker() *Reader {
	r := f.j.NewReader(f.Context(), "q")
	f.Cleanup(r.Close)
	return r
}

func TestASeriesIsKnownLongAfterItsDeclarationIsForgotten(t *testing.T) {
	onFakeClock(t, func(f fixture) {
		first := f.declare("@monthly", "old")
		for range 50 {
			time.Sleep(Horizon)
			first = f.hop(f.reader, first)
		}
		time.Sleep(Horizon - time.Minute)
		deployed := f.newWorker()
		if ran, _ := f.run(deployed, f.declare("@monthly", "new")); ran != nil {
			f.Error("the second declaration ran as a series of its own")
		}
		if ran, next := f.run(deployed, f.hop(f.newWorker(), first)); ran == nil || string(ran.Payload) != "new" || next == nil {
			f.Errorf("the first ran as %+v, want the new payload", ran)
		}
	})
}

func TestAnOverdueSeriesOutlastsADeclarationAfterDaysOfDowntime(t *testing.T) {
	onFakeClock(t, func(f fixture) {
		first := f.hop(f.newWorker(), f.declare("@daily", "old"))
		f.cancel("other")
		time.Sleep(48 * time.Hour)
		second := f.hop(f.newWorker(), f.declare("@daily", "new"))
		if ran, _ := f.run(f.newWorker(), first); ran == nil || string(ran.Payload) != "new" {
			f.Errorf("the overdue occurrence ran as %+v, want the new payload", ran)
		}
		if ran, _ := f.run(f.newWorker(), second); ran != nil {
			f.Error("the second declaration ran too")
		}
	})
}

func TestASeriesThatWasSeenAfterItsCancelDoesNotOustTheNext(t *testing.T) {
	onFakeClock(t, func(f fixture) {
		_, first := f.run(f.reader, f.declare("@daily", "old"))
		time.Sleep(Horizon) // so that it needs another mark
		var second []byte
		f.log.beforeAppend(func(context.Context) error { // between the check and its mark
			f.log.beforeAppend(nil)
			f.cancel("series")
			second = f.declare("@daily", "new")
			return nil
		})
		first = f.hop(f.reader, first)
		if f.hop(f.reader, second) == nil || f.hop(f.reader, first) != nil {
			f.Error("want only the series that was declared after the cancel")
		}
	})
}

func TestAnOccurrenceThatIsDeliveredAgainAfterItsEndMakesNoRival(t *testing.T) {
	onFakeClock(t, func(f fixture) {
		first := f.declare("@daily", "")
		f.run(f.reader, first)
		if ran, _ := f.run(f.newWorker(), first); ran != nil {
			f.Error("it ran again")
		}
	})
}

func TestAnIndexThatBeginsBetweenACancelAndAStaleMarkOustsNoSeries(t *testing.T) {
	onFakeClock(t, func(f fixture) {
		first := f.hop(f.reader, f.declare("@daily", "old"))
		f.cancel("series")
		f.reader.Retried(first)
		time.Sleep(3 * time.Hour)
		if second := f.declare("@daily", "new"); f.hop(f.newWorker(), second) == nil {
			f.Error("the series that was declared after the cancel was dropped")
		}
	})
}

// unmarked returns the message of a declaration whose producer died before its mark.
func unmarked(rule string) []byte {
	now := time.Now()
	r := backend.Record{Queue: "q", ID: "series", Repeat: rule, Start: now, At: now, FirstAt: now, Attempt: 1}
	return Encode(r, newStamp(r, now))
}

func TestADeclarationThatLostItsMarkRunsOnlyIfThereIsNoSeries(t *testing.T) {
	onFakeClock(t, func(f fixture) {
		f.log.beforeAppend(func(ctx context.Context) error { return retry.Sleep(ctx, time.Millisecond) })
		ran, first := f.run(f.reader, unmarked("@daily"))
		if ran == nil || first == nil {
			f.Fatal("the first declaration did not become a series")
		}
		if ran, _ := f.run(f.newWorker(), unmarked("@daily")); ran != nil {
			f.Error("the second declaration ran beside it")
		}
		if ran, _ := f.run(f.newWorker(), first); ran == nil {
			f.Error("the series did not go on")
		}
	})
}

// Messages are declared, hopped, run and copied in any order, on workers that come and go.
func TestASeriesNeitherEndsNorForks(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		type step struct{ kind, pick int }
		steps := rapid.SliceOfN(rapid.Custom(func(rt *rapid.T) step {
			return step{rapid.IntRange(0, 9).Draw(rt, "kind"), rapid.IntRange(0, 5).Draw(rt, "pick")}
		}), 1, 40).Draw(rt, "steps")
		var failure string
		onFakeClock(t, func(f fixture) {
			slow := func(ctx context.Context) error { return retry.Sleep(ctx, time.Millisecond) }
			f.log.beforeAppend(slow)
			var messages [][]byte
			var want string // the latest payload, or "" after a cancel
			worker := f.reader
			for n, s := range steps {
				i := s.pick % max(len(messages), 1)
				switch {
				case s.kind <= 1:
					want = fmt.Sprint(n)
					messages = append(messages, f.declare([]string{"@daily", "@hourly"}[s.pick/5], want))
				case s.kind == 2 && s.pick == 0:
					f.cancel("series")
					want = ""
				case s.kind == 2:
					worker = f.newWorker()
				case s.kind == 3:
					time.Sleep(time.Duration(s.pick) * time.Hour)
				case len(messages) == 0:
				case s.kind == 4: // a crash before the acknowledgement
					if s.pick%2 == 0 { // and before the mark
						f.log.beforeAppend(func(context.Context) error { return errors.New("crashed") })
					}
					_, next := f.run(worker, messages[i])
					time.Sleep(time.Second)
					f.log.beforeAppend(slow)
					messages = append(messages, next)
				case s.kind == 5:
					messages = append(messages, f.hop(worker, messages[i]))
				case s.kind <= 7:
					messages[i] = f.hop(worker, messages[i])
				default:
					_, messages[i] = f.run(worker, messages[i])
				}
				messages = slices.DeleteFunc(messages, func(m []byte) bool { return m == nil })
			}
			var payloads []string
			for range 3 {
				payloads = nil
				for i, m := range messages {
					var ran *backend.Record
					if ran, messages[i] = f.run(worker, m); ran != nil {
						payloads = append(payloads, string(ran.Payload))
					}
				}
				messages = slices.DeleteFunc(messages, func(m []byte) bool { return m == nil })
			}
			if got := strings.Join(payloads, " and "); got != want {
				failure = fmt.Sprintf("in the end it ran with the payloads %q, want %q", got, want)
			}
		})
		if failure != "" {
			rt.Fatal(failure)
		}
	})
}
