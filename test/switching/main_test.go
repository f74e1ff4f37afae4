package switching

import (
	"path/filepath"
	"sync"
	"testing"

	_ "github.com/tarry-go/tarry/backend/all"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

func TestMain(m *testing.M) { tarrytest.Main(m) }

var backends = []string{"sqlite", "postgres", "mysql", "redis", "kafka", "rabbitmq", "rocketmq"}

// namespace returns the URL of a new one, with Cancel and Replace.
func namespace(t *testing.T, backend string) string {
	if backend == "rabbitmq" || backend == "rocketmq" {
		return tarrytest.With(plainNamespace(t, backend), "journal=true")
	}
	return plainNamespace(t, backend)
}

func plainNamespace(t *testing.T, backend string) string {
	url := "sqlite:" + filepath.Join(t.TempDir(), "tasks.db")
	if backend != "sqlite" {
		url = tarrytest.Server(t, backend)
	}
	if backend == "rocketmq" {
		url = tarrytest.With(url, "levels=1s,5s") // a move waits out the longest
	}
	url, _ = tarrytest.Isolate(t, tarrytest.With(url, "lease=6s"))
	return url
}

// each runs a test on every backend at once, since they mostly wait. next is another backend,
// and each is that once.
func each(t *testing.T, test func(t *testing.T, backend, next string)) {
	var running sync.WaitGroup
	for i, backend := range backends {
		running.Go(func() { t.Run(backend, func(t *testing.T) { test(t, backend, backends[(i+1)%len(backends)]) }) })
	}
	running.Wait()
}
