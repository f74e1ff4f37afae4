package pollingtest

import (
	"slices"
	"sync"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

func bookingsFollowTheTimetable(f *fixture) {
	drivers, now := f.drivers(), time.Now().Round(0)
	var model backend.Timetable
	for i, b := range []backend.Booking{
		{From: now, Slots: 0, Interval: time.Hour + 1},
		{From: now, Slots: 1, Interval: time.Hour + 1},
		{From: now, Slots: 1, Interval: time.Hour + 1}, // too far off
		{From: now, Slots: 0, Interval: time.Hour + 1},
		{From: now, Slots: 5, Interval: 7}, // it does not wait for the old rate
		{From: now, Slots: 2, Interval: 7},
		{From: now.Add(time.Second), Slots: 5, Interval: 9},
		{From: now.Add(time.Minute), Slots: 1, Interval: 9},
		{From: now.Add(time.Hour), Slots: 1, Interval: 11},
	} {
		first, booked, err := drivers[i%2].Book(f.Context(), queue, b)
		if want, fits := model.Book(b); err != nil || !first.Equal(want) || booked != fits {
			f.Fatalf("booking %d: got %v, %t and %v, want %v and %t", i, first, booked, err, want, fits)
		}
	}
	if first, _, err := drivers[0].Book(f.Context(), "other", backend.Booking{From: now, Slots: 1, Interval: 11}); err != nil || !first.Equal(now) {
		f.Errorf("another queue's booking: got %v and %v, want %v", first, err, now)
	}
}

// bookingsNeverOverlap books while the application has all that it can get of its pool.
func bookingsNeverOverlap(f *fixture) {
	const size, bookers, each = 3, 6, 20
	pool := f.Pool(f.T, size)
	drivers := []driver{f.driverAt(f.URL), f.driverOf(pool.New(f.Context(), f.config()))}
	for range size - pool.DB.Stats().InUse {
		conn, err := pool.DB.Conn(f.Context())
		tarrytest.Must(f, err)
		defer conn.Close()
	}
	booking := backend.Booking{From: time.Now().Round(0), Slots: 2, Interval: time.Millisecond}
	firsts := make([]time.Time, bookers*each)
	var booked sync.WaitGroup
	for i := range bookers {
		booked.Go(func() {
			for j := range each {
				var err error
				if firsts[i*each+j], _, err = drivers[i%2].Book(f.Context(), queue, booking); err != nil {
					f.Error(err)
				}
			}
		})
	}
	booked.Wait()
	slices.SortFunc(firsts, time.Time.Compare)
	for i, first := range firsts {
		if want := booking.From.Add(time.Duration(2*i) * booking.Interval); !first.Equal(want) {
			f.Fatalf("booking %d begins at %v, want %v", i, first, want)
		}
	}
}

func flowControlIsNoQueue(f *fixture) {
	s := tarrytest.Open(f, f.URL)
	tarrytest.Must(f, tarry.Pause(f.Context(), s, "other"))
	tarrytest.Work(f, s, "", nil, tarry.RateLimit(100, time.Second)).Await(tarrytest.Schedule(f, s, tarry.Task{}).ID, 1)
	tarrytest.Schedule(f, s, tarry.Task{Delay: time.Hour})
	if queues, err := f.driverAt(f.URL).Queues(f.Context()); err != nil || !slices.Equal(queues, []string{queue}) {
		f.Errorf("got %q and %v, want only the queue that has a task", queues, err)
	}
}

// pauseReachesABacklog pauses from elsewhere, while the worker has no call under way and
// knows that there is more to claim.
func pauseReachesABacklog(f *fixture) {
	const interval = 100 * time.Millisecond
	worker, operator := f.driverAt(tarrytest.With(f.URL, "interval="+interval.String())), f.driverAt(f.URL)
	operator.put(overdue("1", ""), overdue("2", ""))
	worker.claim()
	tarrytest.Must(f, operator.SetPaused(f.Context(), queue, true))
	time.Sleep(interval)
	worker.expectNoClaim(3 * interval)
	tarrytest.Must(f, operator.SetPaused(f.Context(), queue, false))
	worker.claim()
}

func ownPauseWaitsForNoScan(f *fixture) {
	d := f.driverAt(tarrytest.With(f.URL, "interval=1h"))
	d.put(overdue("1", ""), overdue("2", ""))
	d.claim()
	tarrytest.Must(f, d.SetPaused(f.Context(), queue, true))
	d.expectNoClaim(200 * time.Millisecond)
	tarrytest.Must(f, d.SetPaused(f.Context(), queue, false))
	d.claim()
}

func pausedWorkerTakesBack(f *fixture) {
	crashed := f.driverAt(f.URL)
	crashed.put(overdue("left", ""))
	crashed.claim()
	tarrytest.Must(f, crashed.SetPaused(f.Context(), queue, true))
	f.lapseLeases()
	w := tarrytest.Work(f, f.openWithLease(), "", nil)
	tarrytest.Eventually(f, "the task to be taken back", func() bool { return f.count("{tasks} WHERE attempt = 2 AND lease_until = 0") == 1 })
	time.Sleep(200 * time.Millisecond)
	if w.Distinct() > 0 {
		f.Error("the task ran on a paused queue")
	}
}
