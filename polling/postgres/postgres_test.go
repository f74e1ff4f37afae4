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
	"github.com/tarry-go/tarry/internal/tarrytest"
	"github.com/tarry-go/tarry/polling"
	"github.com/tarry-go/tarry/polling/internal/pollingtest"
	"github.com/tarry-go/tarry/polling/postgres"
)

func TestMain(m *testing.M) { tarrytest.Main(m) }

func newPool(t *testing.T, url string) (*pgxpool.Pool, *sql.DB) {
	t.Helper()
	config, err := pgxpool.ParseConfig(url)
	tarrytest.Must(t, err)
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe // for the pooler
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	tarrytest.Must(t, err)
	t.Cleanup(pool.Close)
	db := stdlib.OpenDBFromPool(pool)
	t.Cleanup(func() { tarrytest.Must(t, db.Close()) })
	return pool, db
}

func TestConformance(t *testing.T) {
	tarrytest.EachServer(t, []string{"postgres", "postgres_pooler"}, func(t *testing.T, url string) {
		conformance.Test(t, conformance.FromURL(url))
	})
}

func TestStore(t *testing.T) { tarrytest.Store(t, tarrytest.Server(t, "postgres")) }

func TestDialect(t *testing.T) {
	tarrytest.EachServer(t, []string{"postgres", "postgres_pooler"}, func(t *testing.T, url string) {
		pool, db := newPool(t, url)
		pollingtest.Run(t, pollingtest.Dialect{
			URL: url, DB: db, DDL: postgres.DDL,
			New: func(ctx context.Context, c polling.Config) (backend.Backend, error) {
				return postgres.New(ctx, pool, c)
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
