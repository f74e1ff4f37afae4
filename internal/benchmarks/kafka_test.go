package benchmarks

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/internal/tarrytest"
	"github.com/tarry-go/tarry/internal/usage"
)

// BenchmarkKafkaReplay times a new worker from its start until it has run a task
// from every partition, beside a loop that only fetches the same topic.
func BenchmarkKafkaReplay(b *testing.B) {
	for _, n := range []int{1_000_000, 10_000_000} {
		b.Run(fmt.Sprintf("%dM", n/1_000_000), func(b *testing.B) {
			server := tarrytest.Server(b, "kafka")
			url, namespace := tarrytest.Isolate(b, server)
			s := tarrytest.Open(b, url)
			fill(b, s, n)
			last := tarrytest.ScheduleMany(b, s, 200, tarry.Task{ID: "last"})
			plain := fetchAll(b, strings.TrimPrefix(server, "kafka://"), namespace+"-tasks-default")

			before, began := usage.LiveHeap(), time.Now()
			w := tarrytest.Work(b, s, "", nil)
			tarrytest.AwaitAll(b, last, w)
			replay := time.Since(began)
			b.ReportMetric((usage.LiveHeap()-before)/float64(n), "heap-B/task")
			b.ReportMetric(float64(n)/replay.Seconds(), "replayed/s")
			b.ReportMetric(plain.Seconds()/replay.Seconds(), "replay/fetch")
			b.ReportMetric(0, "ns/op")
		})
	}
}

func fetchAll(b *testing.B, address, topic string) time.Duration {
	transport := &kafka.Transport{}
	defer transport.CloseIdleConnections()
	client := &kafka.Client{Addr: kafka.TCP(address), Transport: transport}
	fetchPartition := func(partition int) error {
		for offset, end := int64(0), int64(1); offset < end; {
			page, err := client.Fetch(b.Context(), &kafka.FetchRequest{Topic: topic, Partition: partition, Offset: offset, MinBytes: 1, MaxBytes: 1 << 20})
			for err == nil {
				var record *kafka.Record
				if record, err = page.Records.ReadRecord(); err == nil {
					offset, end, err = record.Offset+1, page.HighWatermark, errors.Join(record.Key.Close(), record.Value.Close())
				}
			}
			if !errors.Is(err, io.EOF) {
				return err
			}
		}
		return nil
	}
	began, errs := time.Now(), make([]error, 8)
	var fetching sync.WaitGroup
	for partition := range errs {
		fetching.Go(func() { errs[partition] = fetchPartition(partition) })
	}
	fetching.Wait()
	tarrytest.Must(b, errors.Join(errs...))
	return time.Since(began)
}
