package benchmarks

import (
	"fmt"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/internal/tarrytest"
	"github.com/tarry-go/tarry/internal/usage"
)

func BenchmarkIdle(b *testing.B) {
	const period = 20 * time.Second
	each(b, servers, func(b *testing.B, url string) {
		s := tarrytest.Open(b, url)
		tarrytest.Schedule(b, s, tarry.Task{Delay: time.Hour})
		tarrytest.Work(b, s, "", nil).Await(tarrytest.Schedule(b, s, tarry.Task{}).ID, 1)
		time.Sleep(time.Second)
		before, ok := usage.Read()
		if !ok {
			b.Skip("it needs Linux")
		}
		time.Sleep(period)
		after, _ := usage.Read()
		b.ReportMetric(float64(after.Calls-before.Calls)/period.Seconds(), "calls/s")
	})
}

// The server finds expired keys by sampling, so these make its events minutes late.
func BenchmarkSteadyBesideAMillionExpiringKeys(b *testing.B) {
	each(b, []string{"redis"}, func(b *testing.B, url string) {
		options, err := redis.ParseURL(tarrytest.Server(b, "redis"))
		tarrytest.Must(b, err)
		client := redis.NewClient(options)
		defer client.Close()
		eachKey := func(command string) {
			for first := 0; first < 1_000_000; first += 10_000 {
				script := fmt.Sprintf("for i = %d, %d do redis.call(%s) end return 0", first, first+9999, command)
				tarrytest.Must(b, client.Eval(b.Context(), script, nil).Err())
			}
		}
		eachKey("'SET', 'tarry-bench-other:' .. i, '', 'EX', 3600")
		defer eachKey("'DEL', 'tarry-bench-other:' .. i")
		reportLateness(b, tarrytest.Start(b, url), tarrytest.Open(b, url), steadyLoad())
	})
}
