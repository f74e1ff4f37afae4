package benchmarks

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/testdata/tarrytest"
	"github.com/tarry-go/tarry/web"
)

var pendingCount = flag.Int("pending", 1_000_000, "how many tasks BenchmarkPages stores")

// BenchmarkPages views each page for ten seconds, through a handler that has read nothing yet.
// whole-ms is how long it is until a view has nothing left to read.
func BenchmarkPages(b *testing.B) {
	each(b, []string{"postgres", "redis"}, func(b *testing.B, url string) {
		s := tarrytest.Open(b, url)
		stock := &stock{s: s, rules: []string{""}, size: func() float64 { return 0 }}
		const turns = 20
		for turn, batch := 0, *pendingCount/turns; turn < turns; turn++ {
			stock.add(b, turn*batch, batch, time.Now().Add(time.Hour))
		}
		for _, page := range [][2]string{
			{"overview", "/"}, {"pending", "/queues/default"}, {"running", "/queues/default?tab=running"},
			{"recurring", "/queues/default?tab=recurring"}, {"dead", "/queues/default?tab=dead"}, {"task", "/queues/default/task?id=subscription-7"},
		} {
			b.Run(page[0], func(b *testing.B) { viewRepeatedly(b, s, page[1]) })
		}
	})
}

func viewRepeatedly(b *testing.B, s tarry.Scheduler, path string) {
	handler := web.New(s, web.Config{})
	defer handler.Close()
	server := httptest.NewServer(handler)
	defer server.Close()
	var views []float64
	var whole time.Duration
	for start := time.Now(); whole == 0 || time.Since(start) < 10*time.Second; time.Sleep(100 * time.Millisecond) {
		began := time.Now()
		page := tarrytest.Request(b, http.MethodGet, server.URL+path, "").Expect(b, http.StatusOK).Body
		views = append(views, time.Since(began).Seconds()*1000)
		if strings.Contains(page, "banner bad\">") {
			b.Fatalf("the page shows an error:\n%s", page)
		}
		if whole == 0 && !strings.Contains(page, "aria-busy") {
			whole = time.Since(start)
		}
	}
	b.ReportMetric(views[0], "first-ms")
	b.ReportMetric(slices.Max(views), "slowest-ms")
	b.ReportMetric(median(views), "median-ms")
	b.ReportMetric(whole.Seconds()*1000, "whole-ms")
	b.ReportMetric(0, "ns/op")
}

// BenchmarkHTTP has 16 clients schedule through the API, and by turns 16 goroutines through the
// library: one task at a time, and then a hundred.
func BenchmarkHTTP(b *testing.B) {
	const turns = 5
	each(b, slices.Concat(stores, brokers), func(b *testing.B, url string) {
		s := tarrytest.Open(b, url)
		handler := web.New(s, web.Config{Token: "secret", Hosts: []string{"localhost"}})
		defer handler.Close()
		server := httptest.NewServer(handler)
		defer server.Close()
		for _, batch := range []int{1, 100} {
			b.Run(fmt.Sprint("by", batch), func(b *testing.B) {
				bare := httptest.NewServer(bareHandler(libraryClient(b, s, batch)))
				defer bare.Close()
				var rates, ratios, ceilings []float64
				for range turns {
					direct := callRate(b, func() func() error { return libraryClient(b, s, batch) })
					served := callRate(b, func() func() error { return httpClient(b, server.Listener.Addr().String(), batch) })
					most := callRate(b, func() func() error { return httpClient(b, bare.Listener.Addr().String(), batch) })
					rates, ratios, ceilings = append(rates, served*float64(batch)), append(ratios, served/direct), append(ceilings, most/direct)
				}
				b.ReportMetric(median(rates), "tasks/s")
				b.ReportMetric(median(ratios), "http/library")
				b.ReportMetric(median(ceilings), "bare/library")
				b.ReportMetric(0, "ns/op")
			})
		}
	})
}

// bareHandler parses and checks nothing, and so shows what net/http alone leaves of the rate.
func bareHandler(schedule func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if _, err := io.Copy(io.Discard, r.Body); err != nil || schedule() != nil {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		w.WriteHeader(http.StatusCreated)
	}
}

// callRate returns how many calls 16 clients make in a second.
func callRate(b *testing.B, newClient func() (call func() error)) float64 {
	var calls atomic.Int64
	var clients sync.WaitGroup
	began := time.Now()
	for range 16 {
		call := newClient()
		clients.Go(func() {
			for ; time.Since(began) < time.Second; calls.Add(1) {
				if err := call(); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	clients.Wait()
	return float64(calls.Load()) / time.Since(began).Seconds()
}

var httpPayload = strings.Repeat("x", 256)

func libraryClient(b *testing.B, s tarry.Scheduler, batch int) func() error {
	tasks := slices.Repeat([]tarry.Task{{Delay: time.Hour, Payload: []byte(httpPayload)}}, batch)
	return func() (err error) {
		if batch == 1 {
			_, err = s.Schedule(b.Context(), tasks[0])
		} else {
			_, err = s.ScheduleBatch(b.Context(), tasks)
		}
		return err
	}
}

// httpClient writes a prepared request to one connection, as load generators do, since it
// shares its cores with the servers and a real client would not.
func httpClient(b *testing.B, address string, batch int) func() error {
	conn, err := new(net.Dialer).DialContext(b.Context(), "tcp", address)
	tarrytest.Must(b, err)
	b.Cleanup(func() { conn.Close() })
	body := strings.Repeat(fmt.Sprintf(`{"delay":"1h","payload":%q}`+"\n", httpPayload), batch)
	request := fmt.Appendf(nil, "POST /v1/queues/default/tasks HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer secret\r\n"+
		"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", address, len(body), body)
	answers := bufio.NewReader(conn)
	return func() error {
		if _, err := conn.Write(request); err != nil {
			return err
		}
		answer, err := http.ReadResponse(answers, nil)
		if err != nil {
			return err
		}
		defer answer.Body.Close()
		if answer.StatusCode != http.StatusCreated {
			return fmt.Errorf("the answer is %s", answer.Status)
		}
		_, err = io.Copy(io.Discard, answer.Body)
		return err
	}
}
