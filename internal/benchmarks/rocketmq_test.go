package benchmarks

import (
	"context"
	"log/slog"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/internal/bench"
	"github.com/tarry-go/tarry/internal/bench/textbook"
	"github.com/tarry-go/tarry/internal/dsn"
	"github.com/tarry-go/tarry/internal/limits"
	"github.com/tarry-go/tarry/internal/tarrytest"
)

// rocketClientLeaks are the goroutines that the textbook's client leaves behind: sleepers,
// name-server connections, and pulls that wait out their timeout.
func rocketClientLeaks() []goleak.Option {
	const client = "github.com/apache/rocketmq-client-go/v2/"
	return []goleak.Option{
		goleak.IgnoreAnyFunction(client + "primitive.WithRecover"),
		goleak.IgnoreAnyFunction(client + "consumer.(*defaultPullConsumer).pullMessage"),
		goleak.IgnoreAnyFunction(client + "consumer.(*pushConsumer).pullMessage"),
		goleak.IgnoreAnyFunction("github.com/patrickmn/go-cache.(*janitor).Run"),
	}
}

// BenchmarkRocketMQBurst gives the plain consumer its best case: every message has
// left its level before the consumer starts, and its clock runs from the first.
func BenchmarkRocketMQBurst(b *testing.B) {
	const n = 50_000
	url := tarrytest.Server(b, "rocketmq")
	plain, err := textbook.For(url)[0].Open(b.Context(), 0)
	tarrytest.Must(b, err)
	defer plain.Close()
	tasks := make([]bench.Task, n)
	for i := range tasks {
		tasks[i] = bench.Task{ID: strconv.Itoa(i), Payload: make([]byte, 256)}
	}
	tarrytest.Must(b, plain.Schedule(b.Context(), tasks...))
	time.Sleep(3 * time.Second)

	ctx, stop := context.WithTimeout(b.Context(), tarrytest.Patience)
	defer stop()
	first := sync.OnceValue(time.Now)
	var count, took atomic.Int64
	tarrytest.Must(b, plain.Work(ctx, func(string) {
		if began := first(); count.Add(1) == n {
			took.Store(int64(time.Since(began)))
			stop()
		}
	}))
	report, err := bench.Run(b.Context(), []bench.Subject{bench.Tarry(url)}, bench.Options{Workloads: []string{"burst"}, Full: true, Progress: func(string) {}})
	tarrytest.Must(b, err)
	plainRate := n / time.Duration(took.Load()).Seconds()
	b.ReportMetric(plainRate, "plain/s")
	b.ReportMetric(report.Rows[0].Figures["burst.rate"]/plainRate, "tarry/plain")
	b.ReportMetric(0, "ns/op")
}

// BenchmarkRocketMQRenewal gives the peak resident size of an idle worker that writes
// 500 MiB of dead tasks again. The shortest retention makes that due in 150 s.
func BenchmarkRocketMQRenewal(b *testing.B) {
	const n, renewalAge = 1000, time.Hour / 24
	command := filepath.Join(b.TempDir(), "tarry")
	tarrytest.Must(b, exec.CommandContext(b.Context(), "go", "build", "-o", command, "../../cmd/tarry").Run())
	url, namespace := tarrytest.Isolate(b, tarrytest.Server(b, "rocketmq"))
	began := time.Now()
	bury(b, tarrytest.Open(b, url, tarry.Logger(slog.New(slog.DiscardHandler))), n, limits.MaxPayload)
	time.Sleep(renewalAge - time.Since(began))
	b.ReportMetric(peakMiB(b, 40*time.Second, command, "work", "-u", tarrytest.With(url, "retention=1h"), "--", "true"), "idle-MiB")
	b.ReportMetric(0, "ns/op")

	cluster, err := dsn.ParseCluster(tarrytest.Server(b, "rocketmq"), "")
	tarrytest.Must(b, err)
	status, err := exec.CommandContext(b.Context(), tarrytest.Server(b, "rocketmq_mqadmin"),
		"topicStatus", "-n", cluster.Hosts[0], "-t", namespace+"-dead-default").CombinedOutput()
	tarrytest.Must(b, err)
	// Each renewed task is one more message in the first message queue.
	if !regexp.MustCompile(`(?m)^\S+\s+0\s+0\s+2\d{3}\s`).Match(status) {
		b.Fatalf("the worker has not renewed all %d:\n%s", n, status)
	}
}
