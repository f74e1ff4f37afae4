package mysql

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/polling"
	"github.com/tarry-go/tarry/polling/internal/scanner"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

// A tampering connection sends other statements in place of a claim's commit, as a way to have
// the server be slow over that, or fail.
type tampering struct {
	net.Conn
	*tamperer
}

type tamperer struct {
	commit atomic.Pointer[string]
	writes atomic.Int64
}

func (c tampering) Write(p []byte) (int, error) {
	const commit = "COMMIT AND NO CHAIN NO RELEASE"
	c.writes.Add(1)
	if other := c.commit.Load(); other != nil && bytes.Contains(p, []byte("@tarry_until")) {
		p = bytes.Replace(p, []byte(commit), fmt.Appendf(nil, "%-*s", len(commit), *other), 1)
	}
	return c.Conn.Write(p)
}

// A claimFixture has a store with one due task.
type claimFixture struct {
	*testing.T
	tamperer
	store   *store
	witness tarry.Scheduler
}

func eachClaimFixture(t *testing.T, test func(f *claimFixture)) {
	eachServer(t, func(t *testing.T, srv server) {
		url, namespace := tarrytest.Isolate(t, srv.url)
		f := &claimFixture{T: t, witness: tarrytest.Open(t, url)}
		tarrytest.Schedule(t, f.witness, tarry.Task{ID: "task"})
		db := newPool(t, srv.url, func(c *mysql.Config) {
			c.InterpolateParams, c.MultiStatements = true, true
			c.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
				conn, err := new(net.Dialer).DialContext(ctx, network, address)
				return tampering{conn, &f.tamperer}, err
			}
		})
		config, err := scanner.Resolve(polling.Config{Config: backend.Config{Namespace: namespace, Logger: tarrytest.Logger(t)}})
		tarrytest.Must(t, err)
		f.store = ownStore(db, db, config)
		tarrytest.Must(t, f.store.start(t.Context()))
		defer f.store.commits.running.Wait()
		test(f)
	})
}

func (f *claimFixture) claim(token int64) ([]scanner.Row, error) {
	return f.store.Claim(f.Context(), "default", scanner.Claim{To: time.Now().UnixNano(), Token: token, Limit: 10})
}

func (f *claimFixture) expectClaim(token int64) scanner.Row {
	f.Helper()
	rows, err := f.claim(token)
	if len(rows) != 1 || err != nil {
		f.Fatalf("claim %d took %d rows: %v", token, len(rows), err)
	}
	return rows[0]
}

func (f *claimFixture) expectStats(want tarry.QueueStats) {
	f.Helper()
	got, err := tarry.Stats(f.Context(), f.witness, "")
	if err != nil || got.Pending != want.Pending || got.Running != want.Running {
		f.Fatalf("others see %+v (%v), want %+v", got, err, want)
	}
}

func TestAClaimIsOneRoundTrip(t *testing.T) {
	eachClaimFixture(t, func(f *claimFixture) {
		before := f.writes.Load()
		f.expectClaim(1)
		f.store.commits.running.Wait()
		f.expectStats(tarry.QueueStats{Running: 1})
		if n := f.writes.Load() - before; n != 1 {
			f.Errorf("it took %d", n)
		}
	})
}

func TestAClaimDoesNotWaitForItsCommitButItsOutcomeDoes(t *testing.T) {
	eachClaimFixture(t, func(f *claimFixture) {
		f.commit.Store(new("DO SLEEP(3); COMMIT"))
		f.expectClaim(1)
		f.expectStats(tarry.QueueStats{Pending: 1})
		if misses, err := f.store.Settle(f.Context(), "default", scanner.Remove, []scanner.Change{{ID: []byte("task"), Token: 1}}); len(misses) > 0 || err != nil {
			f.Errorf("the outcome missed: %v, %v", misses, err)
		}
		f.expectStats(tarry.QueueStats{})
	})
}

func TestClaimsWaitWhileCommitsFail(t *testing.T) {
	eachClaimFixture(t, func(f *claimFixture) {
		f.commit.Store(new("SIGNAL SQLSTATE '45000'"))
		row := f.expectClaim(1)
		f.store.commits.running.Wait()
		select {
		case <-row.Lost:
		default:
			f.Error("a claim whose commit failed is not lost")
		}
		if _, err := f.claim(2); errorNumber(err) != errSignal {
			f.Errorf("the next claim returned %v", err)
		}
		f.expectStats(tarry.QueueStats{Pending: 1})
		f.commit.Store(nil)
		f.expectClaim(3)
		f.expectStats(tarry.QueueStats{Running: 1})
	})
}

func TestClaimsWaitInACluster(t *testing.T) {
	eachClaimFixture(t, func(f *claimFixture) {
		f.store.cluster = "galera"
		f.commit.Store(new("SIGNAL SQLSTATE '45000'"))
		if _, err := f.claim(1); errorNumber(err) != errSignal {
			f.Errorf("the claim returned %v", err)
		}
	})
}
