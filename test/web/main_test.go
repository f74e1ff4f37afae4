package web

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tarry-go/tarry"
	_ "github.com/tarry-go/tarry/backend/all"
	"github.com/tarry-go/tarry/testdata/tarrytest"
	"github.com/tarry-go/tarry/web"
)

// everyBackend is by the names of tarrytest.Server.
var everyBackend = []string{"sqlite", "postgres", "mysql", "redis", "rabbitmq", "rocketmq", "kafka"}

// cannotList is true of the brokers that cannot show a live task.
func cannotList(name string) bool { return name == "rabbitmq" || name == "rocketmq" }

// each runs a test on the named backends, side by side, each in a new namespace.
func each(t *testing.T, names []string, test func(t *testing.T, name, url string)) {
	t.Parallel()
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, name, isolated(t, name))
		})
	}
}

func isolated(t *testing.T, name string) string {
	if name == "sqlite" {
		return "sqlite:" + filepath.Join(t.TempDir(), "tasks.db")
	}
	url, _ := tarrytest.Isolate(t, tarrytest.Server(t, name))
	if cannotList(name) {
		url = tarrytest.With(url, "journal=true")
	}
	return url
}

// mount serves s under a prefix, and returns that prefix's URL.
func mount(t *testing.T, s tarry.Scheduler, c web.Config) string {
	const prefix = "/admin/tarry"
	handler, mux := web.New(s, c), http.NewServeMux()
	mux.Handle(prefix+"/", http.StripPrefix(prefix, handler))
	server := httptest.NewServer(mux)
	t.Cleanup(func() {
		server.Close()
		tarrytest.Must(t, handler.Close())
	})
	return server.URL + prefix
}

// kill makes the tasks dead, each with its header "reason".
func kill(t *testing.T, s tarry.Scheduler, queue string, tasks ...tarry.Task) {
	for i := range tasks {
		tasks[i].Queue = queue
	}
	_, err := s.ScheduleBatch(t.Context(), tasks)
	tarrytest.Must(t, err)
	w := tarrytest.Work(t, s, queue, func(_ context.Context, d tarry.Delivery) error {
		return tarry.Permanent(errors.New(d.Headers["reason"]))
	})
	tarrytest.AwaitAll(t, tasks, w)
	tarrytest.Must(t, w.Stop())
	awaitDead(t, s, queue, len(tasks))
}

func failing(n int, id, reason string) (tasks []tarry.Task) {
	for i := range n {
		tasks = append(tasks, tarry.Task{ID: fmt.Sprint(id, i), Headers: map[string]string{"reason": reason}})
	}
	return tasks
}

func awaitDead(t *testing.T, s tarry.Scheduler, queue string, want int) {
	t.Helper()
	tarrytest.Eventually(t, fmt.Sprint(want, " dead tasks"), func() bool {
		counts, err := tarry.Count(t.Context(), s, queue)
		return err == nil && counts.Dead == want
	})
}

// awaitPage asks for a page until it has a status and some texts, and nothing left to read.
func awaitPage(t *testing.T, url string, status int, texts ...string) (page tarrytest.Answer) {
	t.Helper()
	for deadline := time.Now().Add(tarrytest.Patience); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		page = tarrytest.Request(t, http.MethodGet, url, "")
		lacks := func(text string) bool { return !strings.Contains(page.Body, text) }
		if page.Status == status && lacks("aria-busy") && !slices.ContainsFunc(texts, lacks) {
			return page
		}
	}
	t.Fatalf("%s: want status %d and %q, got %d and:\n%s", url, status, texts, page.Status, page.Body)
	return page
}
