package web

import (
	"html"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/testdata/tarrytest"
	"github.com/tarry-go/tarry/testdata/tarrytest/proxy"
	"github.com/tarry-go/tarry/web"
)

func TestThePagesOnEveryBackend(t *testing.T) {
	each(t, everyBackend, func(t *testing.T, name, url string) {
		s := tarrytest.Open(t, url)
		base := mount(t, s, web.Config{})
		kill(t, s, "q", append(failing(130, "a", "timeout"), failing(60, "b", "declined")...)...)
		tarrytest.Schedule(t, s, tarry.Task{Queue: "q", ID: "nightly", Repeat: "@every 10h"})
		want := map[string]string{"pending": ">nightly<", "running": "No running tasks", "recurring": "@every 10h", "dead": ">130<"}
		if cannotList(name) {
			want["pending"], want["recurring"] = "cannot list its pending", "cannot list its recurring"
		}
		if cannotList(name) || name == "kafka" {
			want["running"] = "cannot list its running"
		}
		for tab, text := range want {
			for _, page := range []tarrytest.Answer{awaitPage(t, base+"/queues/q?tab="+tab, http.StatusOK, text), awaitPage(t, base+"/queues/typo?tab="+tab, http.StatusOK)} {
				if strings.Contains(page.Body, `banner bad">`) {
					t.Errorf("%s shows an error:\n%s", page.URL, page.Body)
				}
			}
		}
		if queues, err := tarry.Queues(t.Context(), s); !slices.Equal(queues, []string{"q"}) || err != nil {
			t.Errorf("the queues are %q (%v); looking at one should not create it", queues, err)
		}

		link := func(page tarrytest.Answer, pattern string) string {
			if match := regexp.MustCompile(pattern + `="[./]*(/queues/[^"]*)"`).FindStringSubmatch(page.Body); match != nil {
				return base + html.UnescapeString(match[1])
			}
			return ""
		}
		rows := map[string]int{}
		for next := base + "/queues/q?tab=dead&reason=timeout"; next != ""; {
			page := awaitPage(t, next, http.StatusOK)
			for _, id := range regexp.MustCompile(`>[ab]\d+</a>`).FindAllString(page.Body, -1) {
				rows[id]++
			}
			awaitPage(t, link(page, `row">\s+<a href`), http.StatusOK, `<pre id="failure">timeout`)
			next = link(page, `rel="next" href`)
		}
		if len(rows) != 130 || slices.Max(slices.Collect(maps.Values(rows))) > 1 {
			t.Errorf("the pages have %v, want 130 tasks once each", rows)
		}

		for _, step := range []struct{ question, count string }{{"revive?reason=timeout", "130"}, {"discard", "60"}} {
			question := awaitPage(t, base+"/queues/q/"+step.question, http.StatusOK, step.count+" dead tasks?")
			tarrytest.Request(t, http.MethodPost, link(question, "action"), "").Expect(t, http.StatusOK)
			awaitPage(t, base+"/queues/q?tab=dead", http.StatusOK, step.count+" of "+step.count, "ed, <time")
		}
		awaitDead(t, s, "q", 0)
		tarrytest.AwaitAll(t, failing(130, "a", ""), tarrytest.Work(t, s, "q", nil))
	})
}

func TestAnOutageIsShownAsOneUntilItEnds(t *testing.T) {
	each(t, []string{"postgres", "mysql", "redis", "rabbitmq"}, func(t *testing.T, _, direct string) {
		link, url := proxy.Before(t, direct)
		s := tarrytest.Open(t, url)
		base := mount(t, s, web.Config{})
		tarrytest.Schedule(t, s, tarry.Task{Queue: "q", Delay: time.Hour})
		for _, fail := range []func() error{func() error { link.Cut(); return nil }, link.Stall} {
			awaitPage(t, base+"/", http.StatusOK, `data-queue="q"`)
			tarrytest.Must(t, fail())
			for path, status := range map[string]int{"/": http.StatusServiceUnavailable, "/queues/q": http.StatusServiceUnavailable} {
				page := awaitPage(t, base+path, status, "Outage").Body
				if strings.Contains(page, "<table") || strings.Contains(page, "<dd>") || strings.Contains(page, "not-a-secret") {
					t.Errorf("the page has figures, or the password:\n%s", page)
				}
			}
			awaitPage(t, base+"/healthz", http.StatusServiceUnavailable)
			if metrics := awaitPage(t, base+"/metrics", http.StatusOK, `tarry_sample_ok{queue="*"} 0`).Body; strings.Contains(metrics, "tarry_queue_") {
				t.Errorf("the metrics have figures:\n%s", metrics)
			}
			tarrytest.Must(t, link.Mend(t.Context()))
			awaitPage(t, base+"/healthz", http.StatusOK)
		}
		awaitPage(t, base+"/", http.StatusOK, `data-queue="q"`)
	})
}
