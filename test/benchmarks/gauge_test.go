package benchmarks

import (
	"database/sql"
	"net/url"
	"strconv"
	"testing"

	"github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/redis/go-redis/v9"

	"github.com/tarry-go/tarry/internal/usage"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

// gauge returns a function that reads the bytes where a store keeps a namespace's tasks. Some
// count other things too, so only a difference means anything. On a broker it reads 0.
func gauge(b *testing.B, name, namespaceURL string) func() float64 {
	u, err := url.Parse(namespaceURL)
	tarrytest.Must(b, err)
	table := "tarry_" + u.Query().Get("namespace") + "_tasks"
	switch name {
	case "memory":
		return usage.LiveHeap
	case "redis":
		return redisGauge(b)
	case "sqlite":
		db := openSQL(b, "sqlite", u.Path)
		return func() float64 {
			return queryNumber(b, db, "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
		}
	case "postgres":
		db := openSQL(b, "pgx", tarrytest.Server(b, name))
		return func() float64 { return queryNumber(b, db, "SELECT pg_total_relation_size($1)", table) }
	case "mysql":
		return mysqlGauge(b, u, table)
	}
	return func() float64 { return 0 }
}

func redisGauge(b *testing.B) func() float64 {
	options, err := redis.ParseURL(tarrytest.Server(b, "redis"))
	tarrytest.Must(b, err)
	client := redis.NewClient(options)
	b.Cleanup(func() { tarrytest.Must(b, client.Close()) })
	return func() float64 {
		used, err := strconv.ParseFloat(client.InfoMap(b.Context(), "memory").Item("Memory", "used_memory"), 64)
		tarrytest.Must(b, err)
		return used
	}
}

func mysqlGauge(b *testing.B, u *url.URL, table string) func() float64 {
	config := mysql.NewConfig()
	config.User, config.Net, config.Addr, config.DBName = u.User.Username(), "tcp", u.Host, u.Path[1:]
	config.Passwd, _ = u.User.Password()
	db := openSQL(b, "mysql", config.FormatDSN())
	return func() float64 {
		_, err := db.ExecContext(b.Context(), "ANALYZE TABLE "+table) // or the sizes are stale
		tarrytest.Must(b, err)
		return queryNumber(b, db, "SELECT data_length + index_length FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = ?", table)
	}
}

func openSQL(b *testing.B, driver, source string) *sql.DB {
	db, err := sql.Open(driver, source)
	tarrytest.Must(b, err)
	b.Cleanup(func() { tarrytest.Must(b, db.Close()) })
	return db
}

func queryNumber(b *testing.B, db *sql.DB, query string, args ...any) (n float64) {
	tarrytest.Must(b, db.QueryRowContext(b.Context(), query, args...).Scan(&n))
	return n
}
