package postgres_test

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/conformance"
	"github.com/tarry-go/tarry/polling"
	"github.com/tarry-go/tarry/polling/internal/pollingtest"
	"github.com/tarry-go/tarry/polling/postgres"
	"github.com/tarry-go/tarry/testdata/tarrytest"
	"github.com/tarry-go/tarry/testdata/tarrytest/proxy"
)

func TestMain(m *testing.M) { tarrytest.Main(m) }

func newPool(t *testing.T, url string, changes ...func(*pgxpool.Config)) (*pgxpool.Pool, *sql.DB) {
	t.Helper()
	config, err := pgxpool.ParseConfig(url)
	tarrytest.Must(t, err)
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe // for the pooler
	for _, change := range changes {
		change(config)
	}
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	tarrytest.Must(t, err)
	t.Cleanup(pool.Close)
	db := stdlib.OpenDBFromPool(pool)
	t.Cleanup(func() { tarrytest.Must(t, db.Close()) })
	return pool, db
}

func onPool(pool *pgxpool.Pool) func(context.Context, polling.Config) (backend.Backend, error) {
	return func(ctx context.Context, c polling.Config) (backend.Backend, error) {
		return postgres.New(ctx, pool, c)
	}
}

func exec(t *testing.T, db *sql.DB, statement string) {
	t.Helper()
	_, err := db.ExecContext(context.WithoutCancel(t.Context()), statement)
	tarrytest.Must(t, err)
}

// newDatabase returns the URL of one that is dropped after the test.
func newDatabase(t *testing.T, options string) string {
	url, name := tarrytest.Server(t, "postgres"), pollingtest.NewName()
	_, admin := newPool(t, url)
	exec(t, admin, "CREATE DATABASE "+name+" TEMPLATE template0 "+options)
	t.Cleanup(func() { exec(t, admin, "DROP DATABASE "+name+" WITH (FORCE)") })
	return strings.Replace(url, "/postgres?", "/"+name+"?", 1)
}

// rightsIn is for the database at an administrator's URL.
func rightsIn(t *testing.T, url string) pollingtest.Rights {
	_, admin := newPool(t, url)
	return pollingtest.Rights{
		Admin: admin, DDL: postgres.DDL, Heading: "On PostgreSQL:",
		NewUser: func(t *testing.T, name string) string {
			exec(t, admin, "CREATE USER "+name+" PASSWORD 'not-a-secret'")
			t.Cleanup(func() { exec(t, admin, "DROP OWNED BY "+name+" CASCADE; DROP USER "+name) })
			return strings.Replace(url, "//tarry:", "//"+name+":", 1)
		},
	}
}

// lockedDown returns a database in which nobody has a right by default.
func lockedDown(t *testing.T) pollingtest.Rights {
	rights := rightsIn(t, newDatabase(t, ""))
	exec(t, rights.Admin, "REVOKE ALL ON SCHEMA public FROM PUBLIC")
	return rights
}

func TestConformanceAtADistanceWithTheLeastRights(t *testing.T) {
	tarrytest.Conform(t, lockedDown(t).Factory(t, proxy.Distant))
}

func TestMissingRightsFailRun(t *testing.T) { lockedDown(t).TestMissing(t) }

func TestReleasedSchemaNeedsNoMoreRights(t *testing.T) { lockedDown(t).TestReleasedSchema(t) }

func TestConformance(t *testing.T) {
	tarrytest.EachServer(t, []string{"postgres", "postgres_pooler"}, func(t *testing.T, url string) {
		tarrytest.Conform(t, conformance.FromURL(url))
	})
}

func TestStore(t *testing.T) { tarrytest.Store(t, tarrytest.Server(t, "postgres")) }

func TestDialect(t *testing.T) {
	tarrytest.EachServer(t, []string{"postgres", "postgres_pooler"}, func(t *testing.T, url string) {
		pool, db := newPool(t, url, func(c *pgxpool.Config) { c.MaxConns = 16 })
		pollingtest.Run(t, pollingtest.Dialect{
			URL: url, DB: db, DDL: postgres.DDL, New: onPool(pool), RowLocks: true,
			Pool: func(t *testing.T, size int) pollingtest.Pool {
				pool, db := newPool(t, url, func(c *pgxpool.Config) { c.MaxConns = int32(size) })
				return pollingtest.Pool{DB: db, New: onPool(pool)}
			},
			Elsewhere: func(t *testing.T) *sql.DB {
				_, db := newPool(t, newDatabase(t, ""))
				return db
			},
		})
	})
}

func TestNotifyWakesAnotherProcess(t *testing.T) {
	base := tarrytest.Server(t, "postgres")
	url, namespace := tarrytest.Isolate(t, tarrytest.With(base, "interval=1h"))
	w := tarrytest.Work(t, tarrytest.Open(t, url), "", nil)
	other := tarrytest.Start(t, url)
	pool, _ := newPool(t, base)
	for range 3 {
		w.Await(tarrytest.Schedule(t, other, tarry.Task{Delay: 50 * time.Millisecond}).ID, 1)
		// The next task is stored while the listener reconnects.
		tarrytest.Eventually(t, "a listener to end", func() bool {
			tag, err := pool.Exec(t.Context(), "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE query = $1", "LISTEN tarry_"+namespace)
			tarrytest.Must(t, err)
			return tag.RowsAffected() > 0
		})
	}
}

func TestCommitOfAPgxTransactionWakesAnotherScheduler(t *testing.T) {
	base := tarrytest.Server(t, "postgres")
	url, _ := tarrytest.Isolate(t, tarrytest.With(base, "interval=1h"))
	w := tarrytest.Work(t, tarrytest.Open(t, url), "", nil)
	producer := tarrytest.Open(t, url)
	w.Await(tarrytest.Schedule(t, producer, tarry.Task{}).ID, 1)
	pool, _ := newPool(t, base)
	tarrytest.Must(t, pgx.BeginFunc(t.Context(), pool, func(tx pgx.Tx) error {
		p, err := tarry.InTx(producer, tx)
		tarrytest.Must(t, err)
		tarrytest.Schedule(t, p, tarry.Task{ID: "in-tx"})
		time.Sleep(200 * time.Millisecond)
		return nil
	}))
	w.Await("in-tx", 1)
}

func TestScansAloneFindAnotherProcessesTasks(t *testing.T) {
	url, _ := tarrytest.Isolate(t, tarrytest.With(tarrytest.Server(t, "postgres"), "listen=false", "interval=100ms"))
	w := tarrytest.Work(t, tarrytest.Open(t, url), "", nil)
	other := tarrytest.Start(t, url)
	for range 3 {
		w.Await(tarrytest.Schedule(t, other, tarry.Task{}).ID, 1)
	}
}

func TestWrongPasswordFailsOpen(t *testing.T) {
	tarrytest.WrongPassword(t, tarrytest.Server(t, "postgres"))
}

func TestBadURLs(t *testing.T) {
	for _, url := range []string{"postgres://u:hunter2@localhost?sslmode=maybe", "postgres://u:hunter2@localhost?listen=perhaps"} {
		if _, err := tarry.Open(t.Context(), url); !errors.Is(err, tarry.ErrInvalid) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want an ErrInvalid with no password", url, err)
		}
	}
}

func TestOverlappingClaims(t *testing.T) {
	tarrytest.OverlappingClaims(t, proxy.Distant(t, tarrytest.Server(t, "postgres")))
}
