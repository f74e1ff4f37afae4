package web_test

import (
	"context"
	"errors"
	"html"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend/memory"
	"github.com/tarry-go/tarry/testdata/tarrytest"
	"github.com/tarry-go/tarry/web"
)

func TestMain(m *testing.M) { tarrytest.Main(m) }

// A site is a handler that is called with no network, so that it works in a synctest bubble.
type site struct {
	t       *testing.T
	s       tarry.Scheduler
	handler http.Handler
}

func newSite(t *testing.T, c web.Config) site { return siteOf(t, tarrytest.New(t, memory.New()), c) }

func siteOf(t *testing.T, s tarry.Scheduler, c web.Config) site {
	h := web.New(s, c)
	t.Cleanup(func() { tarrytest.Must(t, h.Close()) })
	return site{t, s, h}
}

// do follows redirects. headers are names and values by turns.
func (s site) do(method, target, body string, headers ...string) tarrytest.Answer {
	r, w := httptest.NewRequestWithContext(s.t.Context(), method, target, strings.NewReader(body)), httptest.NewRecorder()
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	s.handler.ServeHTTP(w, r)
	if location := w.Header().Get("Location"); location != "" {
		return s.do(http.MethodGet, s.resolve(target, location), "", headers...)
	}
	return tarrytest.Answer{Status: w.Code, Header: w.Header(), Body: w.Body.String(), URL: target}
}

func (s site) get(target string) tarrytest.Answer { return s.do(http.MethodGet, target, "") }

func (s site) resolve(base, link string) string {
	from, fromErr := url.Parse(base)
	to, toErr := url.Parse(html.UnescapeString(link))
	tarrytest.Must(s.t, errors.Join(fromErr, toErr))
	return from.ResolveReference(to).String()
}

// follow opens the link, or submits the form, whose text begins so.
func (s site) follow(page tarrytest.Answer, text string) tarrytest.Answer {
	s.t.Helper()
	text = regexp.QuoteMeta(text)
	if link := regexp.MustCompile(`<a [^>]*href="([^"]*)"[^>]*>` + text).FindStringSubmatch(page.Body); link != nil {
		return s.get(s.resolve(page.URL, link[1]))
	}
	form := regexp.MustCompile(`<form method="post" action="([^"]*)">[^<]*(?:<a.*</a>\s*)?<button[^>]*>` + text).FindStringSubmatch(page.Body)
	if form == nil {
		s.t.Fatalf("%s has nothing that says %s:\n%s", page.URL, text, page.Body)
	}
	return s.do(http.MethodPost, s.resolve(page.URL, form[1]), "")
}

// kill makes dead tasks, each with its payload as the reason. It needs a bubble.
func (s site) kill(n int, template tarry.Task) {
	tarrytest.ScheduleMany(s.t, s.s, n, template)
	w := tarrytest.Work(s.t, s.s, template.Queue, func(_ context.Context, d tarry.Delivery) error {
		return tarry.Permanent(errors.New(strings.ReplaceAll(string(d.Payload), "{id}", d.ID)))
	})
	time.Sleep(time.Second)
	tarrytest.Must(s.t, w.Stop())
}

func (s site) expectStats(queue string, pending, dead int) {
	s.t.Helper()
	if stats, err := tarry.Stats(s.t.Context(), s.s, queue); stats.Pending != pending || stats.Dead != dead || err != nil {
		s.t.Errorf("got %+v and %v, want %d pending and %d dead", stats, err, pending, dead)
	}
}

func expectNone(t *testing.T, a tarrytest.Answer, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if strings.Contains(a.Body, text) {
			t.Errorf("%s has %q:\n%.3000s", a.URL, text, a.Body)
		}
	}
}
