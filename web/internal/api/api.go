// Package api is the HTTP API, as openapi.yaml describes it.
package api

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/internal/names"
	"github.com/tarry-go/tarry/internal/taskspec"
	"github.com/tarry-go/tarry/web/internal/inspect"
	"github.com/tarry-go/tarry/web/internal/problem"
)

const (
	// writeTimeout is short, since a producer can repeat a write.
	writeTimeout = 10 * time.Second
	// readTimeout has room for Kafka to replay its log.
	readTimeout = time.Minute
)

//go:embed openapi.yaml
var description []byte

// An API serves one scheduler.
type API struct {
	Scheduler    tarry.Scheduler
	Reader       *inspect.Reader
	HidePayloads bool
}

// Register adds the routes.
func (a *API) Register(mux *http.ServeMux) {
	mux.HandleFunc("GET /v1/queues", a.countAll)
	mux.HandleFunc("GET /v1/queues/{queue}", a.count)
	mux.HandleFunc("POST /v1/queues/{queue}/tasks", a.schedule)
	for _, task := range []string{"/v1/queues/{queue}/tasks", "/v1/queues/{queue}/tasks/{id...}"} {
		mux.HandleFunc("GET "+task, a.get)
		mux.HandleFunc("DELETE "+task, a.cancel)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(gauges{a.Reader})
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", a.health)
	mux.HandleFunc("GET /openapi.yaml", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/yaml")
		_, _ = w.Write(description)
	})
}

// health needs no token, so it says nothing of the cause.
func (a *API) health(w http.ResponseWriter, r *http.Request) {
	if ping := a.Reader.Ping(r.Context()); !ping.Ready() || ping.Err != nil {
		http.Error(w, "the backend does not answer", http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	fmt.Fprintln(w, "ok")
}

func queueOf(r *http.Request) string { return names.FromPath(r.PathValue("queue")) }

// idOf also looks in the query, which no client or proxy rewrites.
func idOf(r *http.Request) string { return cmp.Or(r.PathValue("id"), r.URL.Query().Get("id")) }

func (a *API) get(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), readTimeout)
	defer cancel()
	t, err := tarry.Get(ctx, a.Scheduler, queueOf(r), idOf(r))
	if err != nil {
		problem.OfRead(err).Write(w)
		return
	}
	if a.HidePayloads {
		t.Payload, t.Headers = nil, nil
	}
	view := taskspec.ViewOf(taskspec.Task(t.Task))
	view.State, view.Undecodable, view.Attempt = taskspec.State(t.Running, t.Err), t.Err != nil, t.Attempt
	view.LastError, view.Next = problem.Redact(t.LastError), taskspec.NextTimes(t.Repeat, t.SeriesStart, t.At)
	problem.WriteJSON(w, http.StatusOK, struct {
		taskspec.View
		Hidden bool `json:"payload_hidden,omitempty"` // an unknown key, so the answer cannot be scheduled as a copy
	}{view, a.HidePayloads})
}

func (a *API) cancel(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), writeTimeout)
	defer cancel()
	if err := a.Scheduler.Cancel(ctx, queueOf(r), idOf(r)); err != nil {
		problem.OfWrite(err).Write(w)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}
