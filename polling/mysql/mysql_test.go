package mysql

import (
	"context"
	"database/sql"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/conformance"
	"github.com/tarry-go/tarry/internal/tarrytest"
	"github.com/tarry-go/tarry/polling"
	"github.com/tarry-go/tarry/polling/internal/pollingtest"
)

func TestMain(m *testing.M) { tarrytest.Main(m) }

func TestConformance(t *testing.T) {
	conformance.Test(t, conformance.FromURL(tarrytest.Server(t, "mysql")))
}

func TestStore(t *testing.T) { tarrytest.Store(t, tarrytest.Server(t, "mysql")) }

// The caller's pool has the driver's defaults, and counts rows as found.
func TestDialect(t *testing.T) {
	url := tarrytest.Server(t, "mysql")
	config, err := parseURL(tarrytest.With(url, "interpolateParams=false", "clientFoundRows=true"))
	tarrytest.Must(t, err)
	connector, err := mysql.NewConnector(config)
	tarrytest.Must(t, err)
	db := sql.OpenDB(connector)
	t.Cleanup(func() { tarrytest.Must(t, db.Close()) })
	pollingtest.Run(t, pollingtest.Dialect{
		URL: url, DB: db, DDL: DDL,
		New: func(ctx context.Context, c polling.Config) (backend.Backend, error) { return New(ctx, db, c) },
	})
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
