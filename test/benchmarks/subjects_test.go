package benchmarks

import (
	"context"
	"log"
	"os"
	"path/filepath"
	"testing"

	_ "github.com/tarry-go/tarry/backend/all"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

func TestMain(m *testing.M) {
	if spec := os.Getenv(workerVariable); spec != "" {
		log.Fatal(serveWorker(context.Background(), spec, os.Stdout))
	}
	tarrytest.Main(m)
}

// each runs a benchmark on the named backends, each in a new namespace.
func each(b *testing.B, names []string, benchmark func(b *testing.B, url string)) {
	for _, name := range names {
		b.Run(name, func(b *testing.B) {
			benchmark(b, isolated(b, name))
			b.ReportMetric(0, "ns/op") // the time is the workload's, and says nothing
		})
	}
}

// isolated returns the URL of a new namespace on the named backend.
func isolated(b *testing.B, name string) string {
	if name == "memory" {
		return "memory://"
	}
	url := "sqlite:" + filepath.Join(b.TempDir(), "tasks.db")
	if name != "sqlite" {
		url = tarrytest.Server(b, name)
	}
	url, _ = tarrytest.Isolate(b, url)
	return url
}

var (
	stores  = []string{"sqlite", "postgres", "mysql", "redis"}
	brokers = []string{"rabbitmq", "rocketmq", "kafka"}
)
