package sqlite_test

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/conformance"
	"github.com/tarry-go/tarry/polling"
	"github.com/tarry-go/tarry/polling/internal/pollingtest"
	"github.com/tarry-go/tarry/polling/sqlite"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

func TestMain(m *testing.M) { tarrytest.Main(m) }

func newPath(t *testing.T) string { return filepath.Join(t.TempDir(), "tasks.db") }

func openDB(t *testing.T, path string) *sql.DB {
	t.Helper()
	db, err := sql.Open("sqlite", path+"?_txlock=immediate&_pragma=busy_timeout(10000)")
	tarrytest.Must(t, err)
	t.Cleanup(func() { tarrytest.Must(t, db.Close()) })
	return db
}

func TestConformance(t *testing.T) { tarrytest.Conform(t, conformance.FromURL("sqlite:"+newPath(t))) }

func TestStore(t *testing.T) { tarrytest.Store(t, "sqlite:"+newPath(t)) }

func TestDialect(t *testing.T) {
	path := newPath(t)
	tarrytest.Open(t, "sqlite:"+path) // which puts it in WAL mode
	db := openDB(t, path)
	pollingtest.Run(t, pollingtest.Dialect{
		URL: "sqlite:" + path, DB: db, DDL: sqlite.DDL, New: onPool(db),
		Pool: func(t *testing.T, size int) pollingtest.Pool {
			db := openDB(t, path)
			db.SetMaxOpenConns(size)
			return pollingtest.Pool{DB: db, New: onPool(db)}
		},
		Elsewhere: func(t *testing.T) *sql.DB { return openDB(t, newPath(t)) },
	})
}

func onPool(db *sql.DB) func(context.Context, polling.Config) (backend.Backend, error) {
	return func(ctx context.Context, c polling.Config) (backend.Backend, error) { return sqlite.New(ctx, db, c) }
}

func TestInTxReachesAnAttachedFile(t *testing.T) {
	path, own := newPath(t), newPath(t)
	s := tarrytest.Open(t, "sqlite:"+path)
	tarrytest.Open(t, "sqlite:"+own) // it has the same tables
	db := openDB(t, own)
	db.SetMaxOpenConns(1)
	_, err := db.ExecContext(t.Context(), `ATTACH ? AS "the ""tasks"""`, path)
	tarrytest.Must(t, err)
	tx := pollingtest.Begin(t, db)
	task := tarrytest.Schedule(t, pollingtest.InTx(t, s, tx), tarry.Task{})
	tarrytest.Must(t, tx.Commit())
	_, err = tarry.Get(t.Context(), s, "", task.ID)
	tarrytest.Must(t, err)
}

func TestSeriesInAUTF16File(t *testing.T) {
	path := newPath(t)
	_, err := openDB(t, path).ExecContext(t.Context(), "PRAGMA encoding = 'UTF-16'; CREATE TABLE orders (id)")
	tarrytest.Must(t, err)
	pollingtest.ExpectEachWayToPutASeries(t, "sqlite:"+path)
}

func TestOpenDoesNotAlterALargeTable(t *testing.T) {
	path := newPath(t)
	db, url := openDB(t, path), "sqlite:"+path+"?namespace=shop"
	_, err := db.ExecContext(t.Context(), tarrytest.Version1File(t, "sqlite.sql", "shop")+`
		WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 64)
		INSERT INTO tarry_shop_tasks (queue, id, due_at, first_at, attempt, payload) SELECT 'large', CAST(i AS BLOB), 0, 0, 1, zeroblob(1 << 20) FROM n`)
	tarrytest.Must(t, err)
	_, err = db.ExecContext(t.Context(), pollingtest.MissingColumn(t, url))
	tarrytest.Must(t, err)
	pollingtest.ExpectColumn(t, url)
}

// A trigger notes the setting that each task is stored under.
func TestAWriteIsSyncedWhateverThePoolsDefault(t *testing.T) {
	db := openDB(t, newPath(t))
	db.SetMaxOpenConns(1)
	b, err := sqlite.New(t.Context(), db, polling.Config{})
	tarrytest.Must(t, err)
	_, err = db.ExecContext(t.Context(), `PRAGMA synchronous = OFF; CREATE TABLE seen (synchronous);
		CREATE TEMP TRIGGER note AFTER INSERT ON tarry_tasks BEGIN INSERT INTO seen SELECT * FROM pragma_synchronous; END`)
	tarrytest.Must(t, err)
	tarrytest.Schedule(t, tarrytest.New(t, b), tarry.Task{})
	var during, after, busyTimeout int
	tarrytest.Must(t, db.QueryRowContext(t.Context(), "SELECT * FROM seen, pragma_synchronous, pragma_busy_timeout").Scan(&during, &after, &busyTimeout))
	if during != 2 || after != 0 || busyTimeout != 10000 {
		t.Errorf("synchronous was %d and is %d, with a busy timeout of %d; want 2, and then the pool's own 0 and 10000", during, after, busyTimeout)
	}
}

func TestOnlyThePragmaItselfOverridesTarrys(t *testing.T) {
	for query, want := range map[string]string{
		"_pragma=journal_size_limit(1000000)": "wal", "_pragma=fullfsync(1)": "wal",
		"_pragma=journal_mode(truncate)": "truncate", "_pragma=JOURNAL_MODE%3Ddelete": "delete",
	} {
		url := "sqlite:" + newPath(t) + "?" + query
		tarrytest.Open(t, url)
		if found := pollingtest.Finding(t, url, "journal"); found.Found != "journal_mode="+want {
			t.Errorf("%s: got %s, want %s", query, found.Found, want)
		}
	}
}

func TestAReadOnlyFileFailsRun(t *testing.T) {
	url := "sqlite:" + newPath(t)
	tarrytest.Open(t, url)
	ctx, cancel := context.WithTimeout(t.Context(), tarrytest.Patience/4)
	defer cancel()
	err := tarrytest.Open(t, url+"?mode=ro").Run(ctx, "", func(context.Context, tarry.Delivery) error { return nil })
	if !errors.Is(err, tarry.ErrInvalid) {
		t.Errorf("got %v, want ErrInvalid", err)
	}
}

func TestLookingCreatesNoFile(t *testing.T) {
	dir := t.TempDir()
	_, err := backend.Open(t.Context(), "sqlite:"+filepath.Join(dir, "typo.db"), backend.Config{NoCreate: true})
	if files, _ := os.ReadDir(dir); !errors.Is(err, tarry.ErrNotFound) || len(files) > 0 {
		t.Errorf("got %v and the files %v, want ErrNotFound and none", err, files)
	}
}

func TestAnotherProcessIsNoticedBetweenScans(t *testing.T) {
	url := "sqlite:" + newPath(t) + "?interval=1h"
	w := tarrytest.Work(t, tarrytest.Open(t, url), "", nil)
	other := tarrytest.Start(t, url)
	for i := range 4 {
		time.Sleep(time.Duration(i) * 400 * time.Millisecond) // at last the watcher sleeps too
		w.Await(tarrytest.Schedule(t, other, tarry.Task{Delay: 50 * time.Millisecond}).ID, 1)
	}
}

func TestAPoolOfOneConnectionIsEnough(t *testing.T) {
	db := openDB(t, newPath(t))
	db.SetMaxOpenConns(1)
	b, err := sqlite.New(t.Context(), db, polling.Config{})
	tarrytest.Must(t, err)
	s := tarrytest.New(t, b)
	tarrytest.ExpectOnce(t, tarrytest.ScheduleMany(t, s, 50, tarry.Task{}), tarrytest.Work(t, s, "", nil))
}

func TestScheduleHonoursItsContextWhileTheFileIsLocked(t *testing.T) {
	path := newPath(t)
	s := tarrytest.Open(t, "sqlite:"+path)
	tx, err := openDB(t, path).BeginTx(t.Context(), nil)
	tarrytest.Must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	task, err := s.Schedule(ctx, tarry.Task{})
	if !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want the context's error", err)
	}
	tarrytest.Must(t, tx.Rollback())
	tarrytest.Work(t, s, "", nil).Await(tarrytest.Schedule(t, s, task).ID, 1)
}

func TestFullDiskIsAnErrorAndLosesNothing(t *testing.T) {
	url := "sqlite:" + newPath(t)
	full := tarrytest.Open(t, url+"?_pragma=max_page_count(100)")
	var stored []tarry.Task
	for {
		task, err := full.Schedule(t.Context(), tarry.Task{Payload: make([]byte, 10_000)})
		if err != nil && (len(stored) == 0 || !strings.Contains(err.Error(), "full")) || len(stored) > 100 {
			t.Fatalf("after %d tasks, got %v", len(stored), err)
		} else if err != nil {
			break
		}
		stored = append(stored, task)
	}
	tarrytest.ExpectOnce(t, stored, tarrytest.Work(t, tarrytest.Open(t, url), "", nil))
}

func TestRefusedFilesAreLeftUntouched(t *testing.T) {
	newer := newPath(t)
	db := openDB(t, newer)
	_, err := db.ExecContext(t.Context(), "CREATE TABLE tarry_schema (version); INSERT INTO tarry_schema VALUES (2)")
	tarrytest.Must(t, errors.Join(err, db.Close()))
	newerBytes, err := os.ReadFile(newer)
	tarrytest.Must(t, err)

	for name, content := range map[string][]byte{
		"one byte":     {'\n'},
		"text":         bytes.Repeat([]byte("id,due\n"), 1000),
		"newer schema": newerBytes,
	} {
		t.Run(name, func(t *testing.T) {
			path := newPath(t)
			tarrytest.Must(t, os.WriteFile(path, content, 0o600))
			if _, err := tarry.Open(t.Context(), "sqlite:"+path); !errors.Is(err, tarry.ErrInvalid) || !strings.Contains(err.Error(), path) {
				t.Errorf("got %v, want an ErrInvalid that names the file", err)
			}
			after, readErr := os.ReadFile(path)
			files, dirErr := os.ReadDir(filepath.Dir(path))
			tarrytest.Must(t, errors.Join(readErr, dirErr))
			if !bytes.Equal(after, content) || len(files) != 1 {
				t.Errorf("the file changed, or has company: %v", files)
			}
		})
	}
}

func TestURLForms(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	for url, file := range map[string]string{
		"sqlite:a.db":                          "a.db",
		"sqlite://b.db":                        "b.db",
		"sqlite://" + dir + "/c.db":            "c.db",
		"SQLite:d%20%3F#.db":                   "d ?#.db",
		"sqlite:e.db?namespace=Sqlite.x":       "e.db",
		"sqlite:f.db?_pragma=cache_size(-100)": "f.db",
	} {
		tarrytest.Schedule(t, tarrytest.Open(t, url), tarry.Task{})
		if _, err := os.Stat(file); err != nil {
			t.Errorf("%s: %v", url, err)
		}
	}
	for _, url := range []string{"sqlite:", "sqlite::memory:", "sqlite:.", "sqlite:no/such/dir.db", "sqlite:a.db?intervall=1s", "sqlite:a.db?interval=5"} {
		if _, err := tarry.Open(t.Context(), url); !errors.Is(err, tarry.ErrInvalid) {
			t.Errorf("%s: got %v, want ErrInvalid", url, err)
		}
	}
}

func TestABusyWorkerReportsThatItCannotTakeATaskBack(t *testing.T) {
	db := openDB(t, newPath(t))
	db.SetMaxOpenConns(2) // so there is no watcher, and the only scans are those that follow claims
	b, err := sqlite.New(t.Context(), db, polling.Config{Interval: time.Hour})
	tarrytest.Must(t, err)
	var log tarrytest.Log
	s := tarrytest.New(t, b, log.Option())
	_, err = db.ExecContext(t.Context(), `
		INSERT INTO tarry_tasks (queue, id, due_at, first_at, attempt, token, lease_until) VALUES ('default', x'7a', 1, 1, 1, 5, 5);
		CREATE TRIGGER refuse BEFORE UPDATE OF attempt ON tarry_tasks WHEN old.token = 5 BEGIN SELECT raise(ABORT, 'it stays'); END`)
	tarrytest.Must(t, err)
	tasks := tarrytest.ScheduleStream(t, s, 750, 20*time.Millisecond)
	w := tarrytest.Work(t, s, "", nil)
	tarrytest.Eventually(t, "the refusal to be logged", func() bool { return strings.Contains(log.String(), "it stays") })
	if len(w.Runs(tasks[len(tasks)-1].ID)) > 0 {
		t.Error("it was logged only once the worker was idle")
	}
}
