package faults_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	_ "github.com/tarry-go/tarry/backend/all"
	"github.com/tarry-go/tarry/conformance/faults"
	"github.com/tarry-go/tarry/internal/retry"
	"github.com/tarry-go/tarry/testdata/tarrytest"
	"github.com/tarry-go/tarry/testdata/tarrytest/proxy"
)

var (
	soak   = flag.Duration("soak", 0, "go on for this long on each backend, at 400 tasks a second")
	seed   = flag.Uint64("seed", 1, "the seed of the workload; 0 draws one")
	series = flag.Int("series", 1000, "how many series a soak runs among its tasks")
)

// fewSeries add little to the load.
const fewSeries = 32

func TestMain(m *testing.M) {
	faults.ServeIfWorker()
	os.Exit(m.Run())
}

func run(t *testing.T, config faults.Config) {
	if !strings.Contains(config.URL, "lease=") {
		config.URL = tarrytest.With(config.URL, "lease=2s")
	}
	config.Seed = *seed
	if config.Seed == 0 {
		config.Seed = rand.Uint64() >> 32
	}
	config.Duration = *soak
	if *soak > 0 {
		config.Rate = cmp.Or(config.Rate, 400)
		config.Series = cmp.Or(config.Series, *series)
	} else {
		config.Series = fewSeries
	}
	config.Progress = func(fault string) { t.Log(time.Now().Format("15:04:05.000"), fault) }
	report, err := faults.Run(t.Context(), config)
	tarrytest.Must(t, errors.Join(err, report.Err()))
	t.Log(report)
	// A worker keeps a spare goroutine for each of its 64 handlers, once it has needed it.
	if report.Final.Goroutines > report.Warm.Goroutines+64+50 || report.Final.HeapBytes > 2*report.Warm.HeapBytes+8<<20 {
		t.Error("a worker's goroutines or heap grew")
	}
}

func withJournal(url string) string { return tarrytest.With(url, "journal=true") }

func TestSQLite(t *testing.T) {
	t.Parallel()
	run(t, faults.Config{URL: "sqlite:" + filepath.Join(t.TempDir(), "tasks.db"), CountsCrashes: true})
}

func TestPostgres(t *testing.T) {
	t.Parallel()
	s := startServer(t, "postgres")
	p, url := proxy.Before(t, s.vars["POSTGRES"])
	run(t, faults.Config{URL: url, CountsCrashes: true, Faults: s.faults("postgres", p)})
}

func TestPostgresStandby(t *testing.T) {
	t.Parallel()
	s := startServer(t, "postgres-pair")
	run(t, faults.Config{URL: s.vars["POSTGRES_PAIR"], CountsCrashes: true, Faults: []faults.Fault{
		s.handOver("kill -9 of the primary, and a promotion", "failover"),
		s.handOver("a switch-over", "switchover"),
	}})
}

func TestMySQL8(t *testing.T) {
	t.Parallel()
	s := startServer(t, "mysql8")
	p, url := proxy.Before(t, s.vars["MYSQL8"])
	run(t, faults.Config{URL: url, CountsCrashes: true, Faults: s.faults("mysql", p)})
}

func TestMariaDB(t *testing.T) {
	t.Parallel()
	s := startServer(t, "mysql")
	p, url := proxy.Before(t, s.vars["MYSQL"])
	run(t, faults.Config{URL: url, CountsCrashes: true, Faults: s.faults("mysql", p)})
}

func TestRedis(t *testing.T) {
	t.Parallel()
	s := startServer(t, "redis")
	client := redis.NewClient(&redis.Options{Addr: strings.TrimPrefix(s.vars["REDIS"], "redis://")})
	defer client.Close()
	limit := func(bytes string) func(context.Context) error {
		return func(ctx context.Context) error { return client.ConfigSet(ctx, "maxmemory", bytes).Err() }
	}
	p, url := proxy.Before(t, s.vars["REDIS"])
	run(t, faults.Config{URL: url, CountsCrashes: true, Faults: append(s.faults("single", p),
		faults.Fault{Name: "memory full", Begin: limit("1"), End: limit("0"), Refuses: true})})
}

func TestRedisSentinel(t *testing.T) {
	t.Parallel()
	s := startServer(t, "redis")
	address, _, _ := strings.Cut(strings.TrimPrefix(s.vars["REDIS_SENTINEL"], "redis://"), "?")
	sentinel := redis.NewSentinelClient(&redis.Options{Addr: address})
	defer sentinel.Close()
	// The processes are named after their ports.
	primary := func(ctx context.Context) string {
		return "pair" + strings.TrimPrefix(strings.Join(sentinel.GetMasterAddrByName(ctx, "tarry").Val(), ""), "127.0.0.1")
	}
	failover := s.crash("a Sentinel failover", primary)
	crash := failover.Begin
	failover.Begin = func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, tarrytest.Patience)
		defer cancel()
		old := primary(ctx)
		err := crash(ctx)
		for err == nil && primary(ctx) == old {
			err = retry.Sleep(ctx, 100*time.Millisecond)
		}
		return err
	}
	run(t, faults.Config{URL: tarrytest.With(s.vars["REDIS_SENTINEL"], "replicas=1"), CountsCrashes: true, Faults: []faults.Fault{failover}})
}
