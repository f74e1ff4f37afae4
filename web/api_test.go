package web_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"
	"golang.org/x/text/encoding/unicode"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/telemetry"
	"github.com/tarry-go/tarry/testdata/tarrytest"
	"github.com/tarry-go/tarry/web"
)

func TestABodyMayBeSavedInManyWays(t *testing.T) {
	const a, b = `{"id":"é","delay":"1h","payload":{"n": 1}}`, `{"ID":2,"at":"2001-01-31 09:00 +01:00","payload":"x\ty"}`
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(a + "\r\n" + b)
	tarrytest.Must(t, err)
	for _, body := range []string{"[" + a + ",\n" + b + "]", a + "\n\n" + b + "\n", a + b, "\ufeff [" + a + "," + b + "]\r\n", utf16} {
		synctest.Test(t, func(t *testing.T) {
			s := newSite(t, web.Config{})
			s.do(http.MethodPost, tasksOfQ, body).Expect(t, http.StatusCreated,
				`{"results":[{"queue":"q","id":"é","at":"2000-01-01T01:00:00Z"},{"queue":"q","id":"2","at":"2001-01-31T08:00:00Z"}]}`)
			s.get(tasksOfQ+"/%C3%A9").Expect(t, http.StatusOK, `"payload":"{\"n\":1}"`)
			s.get(tasksOfQ+"/2").Expect(t, http.StatusOK, `"payload":"x\ty"`)
		})
	}
	s := newSite(t, web.Config{})
	s.do(http.MethodPost, tasksOfQ, "{}", "Content-Type", "application/x-ndjson").Expect(t, http.StatusCreated, `{"results":[{`)
	s.do(http.MethodPost, tasksOfQ, "[]").Expect(t, http.StatusCreated, `{"results":[]}`)
}

func TestABadBodyNamesItsFaultAndStoresNothing(t *testing.T) {
	s := newSite(t, web.Config{})
	for body, want := range map[string]string{
		"":                             "it is empty",
		"id=a&delay=1h":                "not JSON",
		"null":                         "it is null",
		`"a"`:                          "but a JSON string",
		"[{}":                          "does not end",
		"[{},]":                        "index 1",
		"[{}] {}":                      "something other than a task",
		"{} }":                         "something other than a task",
		"{\"id\":\"caf\xe9\"}":         "not UTF-8",
		`{"id":"a\udcff"}`:             "id_base64",
		`{"headers":{"a":"\ud800"}}`:   "headers_base64",
		`{"dealy":"1h"}`:               `did you mean \"delay\"`,
		`{"delay":30}`:                 "30",
		`{"at":"2027-01-31 09:00"}`:    "has no zone",
		`{"queue":"other"}`:            "the path's",
		`{"repeat":"@daily"}`:          "a series needs one",
		`[{},{"delay":"99999d"}]`:      "index 1",
		`[{"id":"a"},{"id":"a"}]`:      "comes twice",
		strings.Repeat("{}", 100_001):  "limit of 100000",
		strings.Repeat("[", 1_000_000): "max depth",
		`{"payload":"` + strings.Repeat("x", 512<<10+1) + `"}`: "Payload",
	} {
		expectNone(t, s.do(http.MethodPost, tasksOfQ, body).Expect(t, http.StatusBadRequest, `"code":"invalid"`, want), " --")
	}
	s.expectStats("q", 0, 0)
}

func TestWhatIsShownCanBePostedAgain(t *testing.T) {
	s := newSite(t, web.Config{})
	for _, id := range []string{"a/b", "/", "a//b/", "..", "%2F", "a b+c?d#e", "\xff\x00"} {
		want := tarrytest.Schedule(t, s.s, tarry.Task{Queue: "q", ID: id, Delay: time.Hour, Payload: []byte(id), Headers: map[string]string{id: id}})
		for _, path := range []string{tasksOfQ + "/" + strings.ReplaceAll(url.PathEscape(id), ".", "%2E"), tasksOfQ + "?id=" + url.QueryEscape(id)} {
			shown := s.get(path).Expect(t, http.StatusOK)
			s.do(http.MethodDelete, path, "").Expect(t, http.StatusNoContent)
			s.get(path).Expect(t, http.StatusNotFound)
			s.do(http.MethodPost, tasksOfQ, shown.Body).Expect(t, http.StatusCreated)
			got, err := tarry.Get(t.Context(), s.s, "q", id)
			if !got.At.Equal(want.At) || string(got.Payload) != id || got.Headers[id] != id || err != nil {
				t.Errorf("%s: got %+v and %v, want %+v", path, got, err, want)
			}
		}
	}
}

func TestMetricsHaveTheNamesAndValuesOfTelemetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, web.Config{})
		s.kill(2, tarry.Task{Queue: "q"})
		tarrytest.ScheduleMany(t, s.s, 3, tarry.Task{Queue: "q", At: time.Now().Add(-time.Minute)})
		tarrytest.Must(t, tarry.Pause(t.Context(), s.s, "q"))
		registry := prometheus.NewRegistry()
		reader, err := exporter.New(exporter.WithRegisterer(registry), exporter.WithoutScopeInfo(), exporter.WithoutTargetInfo())
		tarrytest.Must(t, err)
		stop, err := telemetry.SampleQueues(s.s, telemetry.Config{MeterProvider: metric.NewMeterProvider(metric.WithReader(reader))})
		tarrytest.Must(t, err)
		defer stop()
		synctest.Wait()
		want := site{t: t, handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{})}.get("/")
		if got := s.get("/metrics").Expect(t, http.StatusOK, `tarry_queue_dead{queue="q"} 2`); got.Body != want.Body {
			t.Errorf("got\n%s\nwant\n%s", got.Body, want.Body)
		}
	})
}

func TestWhatPythonSendsIsUnderstood(t *testing.T) {
	s, at := newSite(t, web.Config{}), time.Now().Truncate(time.Second).Add(time.Hour+123456*time.Microsecond)
	body := fmt.Sprintf(`{"id": "\ud83d\ude00\ufffd<", "at": %d.123456, "delay": null}`, at.Unix())
	s.do(http.MethodPost, tasksOfQ, body).Expect(t, http.StatusCreated, "\"\U0001f600\ufffd<\"", at.UTC().Format(time.RFC3339Nano))
	s.do(http.MethodPost, "/v1/queues/~/tasks", "{}").Expect(t, http.StatusBadRequest)
}
