// Package pollingtest holds the tests that every SQL dialect must pass.
package pollingtest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/polling"
	"github.com/tarry-go/tarry/polling/internal/scanner"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

// A Dialect is a database under test.
type Dialect struct {
	URL string  // with no namespace
	DB  *sql.DB // an application's own pool on the same database
	New func(context.Context, polling.Config) (backend.Backend, error)
	DDL func(namespace string) (string, error)

	// Pool opens another pool of the application's, of at most size connections.
	Pool func(t *testing.T, size int) Pool
	// Elsewhere opens a pool on another database, which may be on the same server.
	Elsewhere func(t *testing.T) *sql.DB
	// RowLocks says that a transaction locks only the rows that it writes.
	RowLocks bool
}

// A Pool is one that an application shares with tarry.
type Pool struct {
	DB  *sql.DB
	New func(context.Context, polling.Config) (backend.Backend, error)
}

// Run runs the tests, each in a namespace of its own.
func Run(t *testing.T, d Dialect) {
	for name, test := range map[string]func(*fixture){
		"AnyTransactionWillDo":           anyTransactionWillDo,
		"InTxReachesItsOwnTablesOrFails": inTxReachesItsOwnTablesOrFails,
		"EachOutcomeOfABatchIsItsOwn":    eachOutcomeOfABatchIsItsOwn,
		"KeepTakesAWholeBatch":           keepTakesAWholeBatch,
		"LookingCreatesNothing":          lookingCreatesNothing,
		"TaskSharesTheFateOfItsOrder":    taskSharesTheFateOfItsOrder,
		"DeadTaskIsKeptWithItsError":     deadTaskIsKeptWithItsError,
		"UndecodableRowIsKeptAsDead":     undecodableRowIsKeptAsDead,
		"NewerSchemaIsRefused":           newerSchemaIsRefused,
		"OwnMigrationsAreAccepted":       ownMigrationsAreAccepted,
		"Version1Opens":                  version1Opens,
		"ManyStartAtOnce":                manyStartAtOnce,
		"CallersPoolStaysOpen":           callersPoolStaysOpen,
		"ScanIntervalDelaysNoTask":       scanIntervalDelaysNoTask,
		"AStreamPassesNoTaskOver":        aStreamPassesNoTaskOver,

		"SeriesIsRedeclaredInTx":       seriesIsRedeclaredInTx,
		"EachWayToPutASeries":          eachWayToPutASeries,
		"RedeclaringFoilsARemove":      redeclaringFoilsARemove,
		"TakenOverSeriesHasGoneOn":     takenOverSeriesHasGoneOn,
		"ReleaseKeepsAnUndecodableRow": releaseKeepsAnUndecodableRow,
		"BookingsFollowTheTimetable":   bookingsFollowTheTimetable,
		"BookingsNeverOverlap":         bookingsNeverOverlap,
		"FlowControlIsNoQueue":         flowControlIsNoQueue,
		"PauseReachesABacklog":         pauseReachesABacklog,
		"OwnPauseWaitsForNoScan":       ownPauseWaitsForNoScan,
		"RescheduleTakesALapsedLease":  rescheduleTakesALapsedLease,
		"RescheduleWaitsForALock":      rescheduleWaitsForALock,
		"LastErrorIsNeverStale":        lastErrorIsNeverStale,
		"ErrorColumnIsAddedOnce":       errorColumnIsAddedOnce,
		"ErrorColumnWaitsForNoLock":    errorColumnWaitsForNoLock,
	} {
		d.run(t, name, test)
	}
	// These mostly wait, for leases to run out.
	waiting := map[string]func(*fixture){
		"HandlersThatFillThePool":   handlersThatFillThePool,
		"APoolOfTwo":                aPoolOfTwo,
		"TakenBackWithNoGrace":      takenBackWithNoGrace,
		"GapBetweenTwoLocks":        gapBetweenTwoLocks,
		"APoolOfOne":                aPoolOfOne,
		"HandlerInALongTransaction": handlerInALongTransaction,
		"LockThatOutlastsTheLease":  lockThatOutlastsTheLease,
		"PausedWorkerTakesBack":     pausedWorkerTakesBack,
	}
	if d.RowLocks {
		waiting["LockedRowHoldsUpNoOther"] = lockedRowHoldsUpNoOther
	}
	var running sync.WaitGroup
	for name, test := range waiting {
		if d.RowLocks {
			running.Go(func() { d.run(t, name, test) })
		} else {
			d.run(t, name, test)
		}
	}
	running.Wait()
}

func (d Dialect) run(t *testing.T, name string, test func(*fixture)) {
	t.Run(name, func(t *testing.T) {
		f := &fixture{T: t, Dialect: d}
		f.URL, f.namespace = tarrytest.Isolate(t, d.URL)
		test(f)
	})
}

type fixture struct {
	*testing.T
	Dialect
	namespace string
}

func (f *fixture) expand(query string) string { return scanner.PrefixOf(f.namespace).Expand(query) }

func (f *fixture) exec(q scanner.Querier, query string) {
	f.Helper()
	_, err := q.ExecContext(f.Context(), f.expand(query))
	tarrytest.Must(f, err)
}

// ExecScript runs statements that each end a line with a semicolon.
func ExecScript(ctx context.Context, db *sql.DB, script string) error {
	return scanner.ExecAll(ctx, db, strings.Split(strings.TrimSuffix(script, ";\n"), ";\n"))
}

func (f *fixture) execScript(script string) {
	f.Helper()
	tarrytest.Must(f, ExecScript(f.Context(), f.DB, script))
}

func (f *fixture) count(from string) (n int) {
	f.Helper()
	tarrytest.Must(f, f.DB.QueryRowContext(f.Context(), f.expand("SELECT COUNT(*) FROM "+from)).Scan(&n))
	return n
}

func deadTaskIsKeptWithItsError(f *fixture) {
	s := tarrytest.Open(f, f.URL)
	tarrytest.Work(f, s, "", func(context.Context, tarry.Delivery) error {
		return tarry.Permanent(errors.New("card 'declined' 💳" + strings.Repeat("é", 5000)))
	}, tarry.Concurrency(1))
	for deaths := 1; deaths <= 2; deaths++ {
		tarrytest.Schedule(f, s, tarry.Task{ID: "same", Payload: []byte("kept")})
		tarrytest.Eventually(f, "a dead row", func() bool { return f.count("{dead}") == deaths })
	}
	var payload, reason string
	tarrytest.Must(f, f.DB.QueryRowContext(f.Context(), f.expand("SELECT payload, reason FROM {dead}")).Scan(&payload, &reason))
	if payload != "kept" || !strings.HasPrefix(reason, "card 'declined' 💳é") || f.count("{tasks}") != 0 {
		f.Errorf("the dead row has the payload %q and the reason %.40q", payload, reason)
	}
}

func eachOutcomeOfABatchIsItsOwn(f *fixture) {
	const count = 1000
	tasks := make([]tarry.Task, count)
	for i := range tasks { // they differ in case, in trailing bytes and above ASCII
		tasks[i] = tarry.Task{Queue: "q", ID: fmt.Sprint(i/5) + []string{"a", "A", "a ", "a\x00", "\xff"}[i%5]}
	}
	s := tarrytest.Open(f, f.URL)
	_, err := s.ScheduleBatch(f.Context(), tasks)
	tarrytest.Must(f, err)
	c := tarrytest.Consume(f.T, f.URL, "q")
	var outcomes []backend.Outcome
	retries := map[string]backend.Outcome{}
	for i, claim := range tarrytest.Fetch(f.T, c, count) {
		o := backend.Outcome{Claim: claim, Action: backend.Dead, Reason: strconv.Quote(claim.ID)}
		if i%2 == 0 {
			o.Action, o.Attempt, o.At = backend.Retry, i+2, claim.At.Add(time.Hour+time.Duration(i))
			o.FirstAt = claim.FirstAt.Add(time.Duration(i))
			if i%6 == 0 {
				o.Reason = ""
			}
			retries[o.ID] = o
		}
		outcomes = append(outcomes, o)
	}
	tarrytest.Must(f, errors.Join(c.Settle(f.Context(), outcomes)...))
	pending, _, listErr := tarry.List(f.Context(), s, "q", tarry.Page{Limit: count})
	dead, _, deadErr := tarry.ListDead(f.Context(), s, "q", tarry.Page{Limit: count})
	if len(pending) != count/2 || len(dead) != count/2 {
		f.Fatalf("%d are pending (%v) and %d dead (%v), want half and half", len(pending), listErr, len(dead), deadErr)
	}
	for i, task := range pending {
		want := retries[task.ID]
		if task.Attempt != want.Attempt || !task.At.Equal(want.At) || !task.FirstAt.Equal(want.FirstAt) || task.LastError != want.Reason ||
			dead[i].Reason != strconv.Quote(dead[i].ID) {
			f.Fatalf("got %+v and %+v", task, dead[i])
		}
	}
}

func undecodableRowIsKeptAsDead(f *fixture) {
	s := tarrytest.Open(f, f.URL)
	tarrytest.Schedule(f, s, tarry.Task{ID: "future", Payload: []byte("c")})
	f.exec(f.DB, "UPDATE {tasks} SET headers = payload") // the version byte is now 99
	good := tarrytest.Schedule(f, s, tarry.Task{})
	w := tarrytest.Work(f, s, "", nil)
	w.Await(good.ID, 1)
	tarrytest.Eventually(f, "a dead row with the same bytes", func() bool {
		return f.count("{dead} WHERE headers = payload AND reason LIKE '%version 99%'") == 1
	})
	if len(w.Runs("future")) > 0 {
		f.Error("the undecodable task ran")
	}
}

func newerSchemaIsRefused(f *fixture) {
	tarrytest.Schedule(f, tarrytest.Open(f, f.URL), tarry.Task{})
	f.exec(f.DB, "INSERT INTO {schema} VALUES (99)")
	defer f.exec(f.DB, "DELETE FROM {schema} WHERE version = 99")
	_, err := tarry.Open(f.Context(), f.URL)
	if !errors.Is(err, tarry.ErrInvalid) || !strings.Contains(err.Error(), "version 99") || f.count("{tasks}") != 1 {
		f.Errorf("got %v, want an ErrInvalid that names the version, and the task kept", err)
	}
}

func ownMigrationsAreAccepted(f *fixture) {
	script, err := f.DDL(f.namespace)
	tarrytest.Must(f, err)
	f.execScript(script)
	s := tarrytest.Open(f, f.URL)
	tarrytest.Work(f, s, "", nil).Await(tarrytest.Schedule(f, s, tarry.Task{}).ID, 1)
	if _, err := f.DDL("x; DROP TABLE y"); !errors.Is(err, tarry.ErrInvalid) {
		f.Errorf("DDL of a bad namespace: got %v, want ErrInvalid", err)
	}
}

func version1Opens(f *fixture) {
	f.execScript(version1(f.T, f.URL, f.namespace))
	tarrytest.ExpectVersion1(f.T, f.URL)
}

// version1 returns the released schema, with a live and a dead task in the queue named close.
func version1(t *testing.T, url, namespace string) string {
	scheme, _, _ := strings.Cut(url, ":")
	return tarrytest.Version1File(t, strings.Replace(scheme, "postgresql", "postgres", 1)+".sql", namespace)
}

func manyStartAtOnce(f *fixture) {
	var starting sync.WaitGroup
	for range 12 {
		starting.Go(func() {
			s, err := tarry.Open(f.Context(), f.URL)
			if err == nil {
				_, err = s.Schedule(f.Context(), tarry.Task{})
				err = errors.Join(err, s.Close())
			}
			if err != nil {
				f.Error(err)
			}
		})
	}
	starting.Wait()
	if tasks, versions := f.count("{tasks}"), f.count("{schema}"); tasks != 12 || versions != 1 {
		f.Errorf("%d tasks and %d schema versions, want 12 and 1", tasks, versions)
	}
}

func callersPoolStaysOpen(f *fixture) {
	config := polling.Config{Config: backend.Config{Namespace: f.namespace}}
	for range 2 {
		b, err := f.New(f.Context(), config)
		tarrytest.Must(f, err)
		s := tarrytest.New(f, b)
		tarrytest.Work(f, s, "", nil).Await(tarrytest.Schedule(f, s, tarry.Task{}).ID, 1)
		tarrytest.Must(f, s.Close())
	}
	if n := f.count("{tasks}"); n != 0 {
		f.Errorf("%d rows are left", n)
	}
}

func scanIntervalDelaysNoTask(f *fixture) {
	url := tarrytest.With(f.URL, "interval=1h")
	before := tarrytest.Schedule(f, tarrytest.Open(f, url), tarry.Task{Delay: 300 * time.Millisecond})
	s := tarrytest.Open(f, url)
	w := tarrytest.Work(f, s, "", nil)
	w.Await(before.ID, 1)
	w.Await(tarrytest.Schedule(f, s, tarry.Task{Delay: 100 * time.Millisecond}).ID, 1)
}

// A worker that keeps up with a stream claims only recent rows, and scans only now and then.
func aStreamPassesNoTaskOver(f *fixture) {
	s := tarrytest.Open(f, tarrytest.With(f.URL, "interval=1h"))
	tarrytest.ScheduleStream(f, s, 10_000, 3*time.Millisecond)
	hidden := tarrytest.Schedule(f, s, tarry.Task{Delay: time.Hour})
	w := tarrytest.Work(f, s, "", nil)
	w.Await("100", 1)
	w.Await(tarrytest.Schedule(f, s, tarry.Task{At: time.Now().Add(-time.Hour)}).ID, 1)
	tarrytest.Eventually(f, "a turn to write", func() bool {
		_, err := f.DB.ExecContext(f.Context(), f.expand(fmt.Sprint("UPDATE {tasks} SET due_at = 1 WHERE queue = 'default' AND lease_until = 0 AND due_at = ", hidden.At.UnixNano())))
		return err == nil
	})
	w.Await(hidden.ID, 1)
	if len(w.Runs("9999")) > 0 {
		f.Error("the overdue tasks waited for the stream to end")
	}
}

// ExpectEscapedReason checks that a task ends dead, with others of its batch, on a
// database whose encoding lacks a character of its error.
func ExpectEscapedReason(t *testing.T, s tarry.Scheduler) {
	t.Helper()
	tarrytest.ScheduleMany(t, s, 20, tarry.Task{})
	tarrytest.Work(t, s, "", func(_ context.Context, d tarry.Delivery) error {
		if d.ID == "7" {
			return tarry.Permanent(errors.New("declined 💳"))
		}
		return tarry.Permanent(errors.New("décliné"))
	})
	var dead []tarry.DeadTask
	tarrytest.Eventually(t, "every task to be dead", func() bool {
		dead, _, _ = tarry.ListDead(t.Context(), s, "", tarry.Page{})
		return len(dead) == 20
	})
	for _, task := range dead {
		if want := map[bool]string{true: `declined \U0001f4b3`, false: "décliné"}[task.ID == "7"]; task.Reason != want {
			t.Errorf("task %s has the reason %q, want %q", task.ID, task.Reason, want)
		}
	}
}
