package benchmarks

import (
	"log/slog"
	"os/exec"
	"regexp"
	"testing"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/internal/dsn"
	"github.com/tarry-go/tarry/internal/limits"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

// BenchmarkRocketMQRenewal gives the peak resident size of an idle worker that writes
// 500 MiB of dead tasks again. The shortest retention makes that due in 150 s.
func BenchmarkRocketMQRenewal(b *testing.B) {
	const n, renewalAge = 1000, time.Hour / 24
	command := buildCommand(b)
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
