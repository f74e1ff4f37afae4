package tarry_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

func TestOnlyAClaimThatIsVerifiedStarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log tarrytest.Log
		b, faults := newRigged(), 2
		b.claim = func(c *backend.Claim) {
			id := c.ID
			c.Verify = func(context.Context) (bool, error) {
				time.Sleep(time.Minute) // no part of the handler's Timeout
				if id == "doubtful" && faults > 0 {
					faults--
					return false, errors.New("cannot tell")
				}
				return id != "withdrawn", nil
			}
		}
		s := tarrytest.New(t, b, log.Option())
		for _, id := range []string{"withdrawn", "doubtful"} {
			tarrytest.Schedule(t, s, tarry.Task{ID: id})
		}
		w := tarrytest.Work(t, s, "", func(ctx context.Context, _ tarry.Delivery) error { return ctx.Err() }, tarry.Timeout(time.Second))
		time.Sleep(time.Hour)
		if runs := w.Runs("doubtful"); len(runs) != 1 || runs[0].Attempt != 1 || len(w.Runs("withdrawn")) > 0 {
			t.Errorf("got %+v and %+v, want one first attempt and none", runs, w.Runs("withdrawn"))
		}
		if done, released := len(b.outcomes(backend.Done)), len(b.outcomes(backend.Release)); done != 2 || released != 2 || log.String() != "" {
			t.Errorf("%d done and %d given back, want 2 of each; the log has %q", done, released, log.String())
		}
	})
}

func TestAStoppingWorkerDoesNotWaitForAVerification(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newRigged()
		b.claim = func(c *backend.Claim) {
			c.Verify = func(ctx context.Context) (bool, error) {
				<-ctx.Done()
				return false, ctx.Err()
			}
		}
		s := tarrytest.New(t, b)
		tarrytest.Schedule(t, s, tarry.Task{})
		w := tarrytest.Work(t, s, "", nil)
		synctest.Wait()
		began := time.Now()
		if err := w.Stop(); err != nil || time.Since(began) > 0 || len(b.outcomes(backend.Release)) != 1 {
			t.Errorf("Run returned %v after %v, and gave back %d", err, time.Since(began), len(b.outcomes(backend.Release)))
		}
	})
}

func TestABackendIsToldWhichIDsAreGenerated(t *testing.T) {
	b := newRigged()
	b.put = func(_ context.Context, records []backend.Record) error {
		for _, r := range records {
			if r.GeneratedID != (string(r.Payload) == "generated") {
				t.Errorf("the %s ID has GeneratedID %v", r.Payload, r.GeneratedID)
			}
		}
		return nil
	}
	s := tarrytest.New(t, b)
	again := tarrytest.Schedule(t, s, tarry.Task{Payload: []byte("generated")})
	again.Payload = []byte("repeated")
	tarrytest.Schedule(t, s, again)
	_, err := s.ScheduleBatch(t.Context(), []tarry.Task{{ID: "id", Payload: []byte("given")}, {Payload: []byte("generated")}})
	tarrytest.Must(t, err)
}
