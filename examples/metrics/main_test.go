package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/tarry-go/tarry/testdata/tarrytest"
)

func TestMetricsAreServed(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	tarrytest.Must(t, err)
	ended := make(chan error)
	go func() { ended <- run(ctx, "memory://", listener) }()
	tarrytest.Eventually(t, "the metrics", func() bool {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+listener.Addr().String()+"/metrics", nil)
		tarrytest.Must(t, err)
		response, err := http.DefaultClient.Do(request)
		tarrytest.Must(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		return err == nil && strings.Contains(string(body), "tarry_lateness_seconds_bucket") && strings.Contains(string(body), "tarry_tasks_done_total") &&
			strings.Contains(string(body), "tarry_queue_overdue")
	})
	stop()
	tarrytest.Must(t, <-ended)
}
