package mysql

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/backend/doctor"
	"github.com/tarry-go/tarry/conformance"
	"github.com/tarry-go/tarry/polling"
	"github.com/tarry-go/tarry/polling/internal/pollingtest"
	"github.com/tarry-go/tarry/testdata/tarrytest"
	"github.com/tarry-go/tarry/testdata/tarrytest/proxy"
)

func TestMain(m *testing.M) { tarrytest.Main(m) }

// A server is MariaDB or MySQL.
type server struct{ name, url string }

func eachServer(t *testing.T, test func(t *testing.T, s server)) {
	var running sync.WaitGroup
	for _, name := range []string{"mysql", "mysql8"} {
		running.Go(func() { t.Run(name, func(t *testing.T) { test(t, server{name, tarrytest.Server(t, name)}) }) })
	}
	running.Wait()
}

// newPool has the driver's defaults, as an application's own would.
func newPool(t *testing.T, url string, changes ...func(*mysql.Config)) *sql.DB {
	config, err := parseURL(url)
	tarrytest.Must(t, err)
	config.InterpolateParams, config.MultiStatements, config.Logger = false, false, &mysql.NopLogger{}
	for _, change := range changes {
		change(config)
	}
	connector, err := mysql.NewConnector(config)
	tarrytest.Must(t, err)
	db := sql.OpenDB(connector)
	t.Cleanup(func() { tarrytest.Must(t, db.Close()) })
	return db
}

func (s server) admin(t *testing.T) *sql.DB { return newPool(t, tarrytest.Server(t, s.name+"_admin")) }

func exec(t *testing.T, db *sql.DB, statement string) {
	t.Helper()
	_, err := db.ExecContext(context.WithoutCancel(t.Context()), statement)
	tarrytest.Must(t, err)
}

func (s server) rights(t *testing.T) pollingtest.Rights {
	admin := s.admin(t)
	return pollingtest.Rights{
		Admin: admin, DDL: DDL, Heading: "On MySQL and MariaDB:", Names: []string{"shop.", "tarry."},
		NewUser: func(t *testing.T, name string) string {
			exec(t, admin, "CREATE USER "+name+" IDENTIFIED BY 'not-a-secret'")
			t.Cleanup(func() { exec(t, admin, "DROP USER "+name) })
			// With no right at all in a database, a user cannot connect to it.
			exec(t, admin, "GRANT SHOW VIEW ON tarry.* TO "+name)
			return strings.Replace(s.url, "//tarry:", "//"+name+":", 1)
		},
	}
}

func onPool(db *sql.DB) func(context.Context, polling.Config) (backend.Backend, error) {
	return func(ctx context.Context, c polling.Config) (backend.Backend, error) { return New(ctx, db, c) }
}

func openOn(t *testing.T, db *sql.DB, namespace string) tarry.Scheduler {
	b, err := New(t.Context(), db, polling.Config{Config: backend.Config{Namespace: namespace, Lease: pollingtest.Lease}})
	tarrytest.Must(t, err)
	return tarrytest.New(t, b)
}

func TestConformance(t *testing.T) {
	eachServer(t, func(t *testing.T, s server) { tarrytest.Conform(t, conformance.FromURL(s.url)) })
}

func TestConformanceAtADistanceWithTheLeastRights(t *testing.T) {
	eachServer(t, func(t *testing.T, s server) { tarrytest.Conform(t, s.rights(t).Factory(t, proxy.Distant)) })
}

func TestOverlappingClaims(t *testing.T) {
	eachServer(t, func(t *testing.T, s server) { tarrytest.OverlappingClaims(t, proxy.Distant(t, s.url)) })
}

func TestMissingRightsFailRun(t *testing.T) {
	eachServer(t, func(t *testing.T, s server) { s.rights(t).TestMissing(t) })
}

func TestReleasedSchemaNeedsNoMoreRights(t *testing.T) {
	eachServer(t, func(t *testing.T, s server) { s.rights(t).TestReleasedSchema(t) })
}

func TestStore(t *testing.T) {
	eachServer(t, func(t *testing.T, s server) { tarrytest.Store(t, s.url) })
}

// The caller's pool also counts rows as found.
func TestDialect(t *testing.T) {
	eachServer(t, func(t *testing.T, s server) {
		db := newPool(t, tarrytest.With(s.url, "clientFoundRows=true"))
		pollingtest.Run(t, pollingtest.Dialect{
			URL: s.url, DB: db, DDL: DDL, New: onPool(db), RowLocks: true,
			Pool: func(t *testing.T, size int) pollingtest.Pool {
				db := newPool(t, s.url)
				db.SetMaxOpenConns(size)
				return pollingtest.Pool{DB: db, New: onPool(db)}
			},
			Elsewhere: func(t *testing.T) *sql.DB {
				admin, name := s.admin(t), pollingtest.NewName()
				exec(t, admin, "CREATE DATABASE "+name)
				t.Cleanup(func() { exec(t, admin, "DROP DATABASE "+name) })
				return newPool(t, tarrytest.Server(t, s.name+"_admin"), func(c *mysql.Config) { c.DBName = name })
			},
		})
	})
}

func TestInTxRefusesAnotherServer(t *testing.T) {
	url, _ := tarrytest.Isolate(t, tarrytest.Server(t, "mysql"))
	tx := pollingtest.Begin(t, newPool(t, tarrytest.Server(t, "mysql8")))
	_, err := pollingtest.InTx(t, tarrytest.Open(t, url), tx).Schedule(t.Context(), tarry.Task{})
	if !errors.Is(err, tarry.ErrInvalid) || !strings.Contains(err.Error(), "another database") {
		t.Errorf("got %v, want an ErrInvalid that names the cause", err)
	}
}

func TestTLSWithAnAuthorityOfOnesOwn(t *testing.T) {
	eachServer(t, func(t *testing.T, s server) {
		rights, name := s.rights(t), pollingtest.NewName()
		url := rights.NewUser(t, name)
		exec(t, rights.Admin, "GRANT SELECT ON tarry.* TO "+name)
		exec(t, rights.Admin, "ALTER USER "+name+" REQUIRE SSL")
		trusting := tarrytest.With(url, "tls_ca="+tarrytest.Server(t, s.name+"_ca"))
		pollingtest.Finding(t, trusting, "version")
		for _, refused := range []string{url, tarrytest.With(url, "tls=true"), tarrytest.With(trusting, "tls=preferred")} {
			if _, err := backend.Open(t.Context(), refused, backend.Config{NoCreate: true}); err == nil {
				t.Errorf("%s opened", refused)
			}
		}
	})
}

func TestDoctorFindsAnUnsyncedBinaryLog(t *testing.T) {
	s := server{"mysql8", tarrytest.Server(t, "mysql8")}
	admin := s.admin(t)
	defer exec(t, admin, "SET GLOBAL sync_binlog = 1")
	for value, want := range map[string]doctor.Status{"0": doctor.Failure, "1": doctor.OK} {
		exec(t, admin, "SET GLOBAL sync_binlog = "+value)
		if found := pollingtest.Finding(t, s.url, "sync"); found.Status != want {
			t.Errorf("sync_binlog=%s: got %+v, want %s", value, found, want)
		}
	}
}

func TestScansFindAnotherProcessesTasks(t *testing.T) {
	url, _ := tarrytest.Isolate(t, tarrytest.With(tarrytest.Server(t, "mysql"), "interval=100ms"))
	w := tarrytest.Work(t, tarrytest.Open(t, url), "", nil)
	other := tarrytest.Start(t, url)
	for range 3 {
		w.Await(tarrytest.Schedule(t, other, tarry.Task{}).ID, 1)
	}
}

func TestWrongPasswordFailsOpen(t *testing.T) {
	tarrytest.WrongPassword(t, tarrytest.Server(t, "mysql"))
}

func TestURLForms(t *testing.T) {
	for url, want := range map[string][4]string{
		"mysql://u:p%40%2F@db:3307/shop?tls=false": {"u", "p@/", "db:3307", "shop"},
		"mysql://u@db/shop":                        {"u", "", "db:3306", "shop"},
		"mysql://u:p@tcp([::1]:1)/shop":            {"u", "p", "[::1]:1", "shop"},
	} {
		c, err := parseURL(url)
		tarrytest.Must(t, err)
		if got := [4]string{c.User, c.Passwd, c.Addr, c.DBName}; got != want {
			t.Errorf("%s: got %q, want %q", url, got, want)
		}
	}
	if _, err := parseURL("mysql://u@db"); err == nil {
		t.Error("a URL with no database was accepted")
	}
}
