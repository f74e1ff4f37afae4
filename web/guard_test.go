package web_test

import (
	"context"
	"encoding/base64"
	"errors"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/testdata/tarrytest"
	"github.com/tarry-go/tarry/web"
)

const tasksOfQ = "/v1/queues/q/tasks"

func TestATokenIsNeededForAllButHealth(t *testing.T) {
	s := newSite(t, web.Config{Token: "s3cret"})
	basic := func(login string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(login)) }
	for _, path := range []string{"/", "/queues/q", "/static/live.js", "/metrics", "/openapi.yaml", "/v1/queues", "/missing", "/healthz/../metrics"} {
		for _, wrong := range []string{"", "Bearer", "Bearer s3cre", "Bearer s3cret2", "s3cret", basic("s3cret:"), basic("me:wrong")} {
			refusal := s.do(http.MethodGet, path, "", "Authorization", wrong).Expect(t, http.StatusUnauthorized)
			expectNone(t, refusal, "s3cre")
			if !strings.HasPrefix(refusal.Header.Get("WWW-Authenticate"), "Basic ") {
				t.Errorf("%s does not have a browser ask for a login", path)
			}
		}
	}
	s.do(http.MethodPost, tasksOfQ, "{}").Expect(t, http.StatusUnauthorized)
	for _, right := range []string{"Bearer s3cret", "bearer  s3cret", basic("me:s3cret"), basic(":s3cret")} {
		s.do(http.MethodPost, tasksOfQ, "{}", "Authorization", right).Expect(t, http.StatusCreated)
	}
	s.get("/healthz").Expect(t, http.StatusOK, "ok")
	s.expectStats("q", 4, 0)
}

func TestForeignHostsAreRefused(t *testing.T) {
	s := newSite(t, web.Config{Hosts: []string{"Tarry.internal:443"}})
	for _, host := range []string{"localhost:1", "LOCALHOST.", "127.0.0.1", "[::1]:8080", "tarry.internal", "tarry.internal:8080"} {
		s.get("http://"+host+"/v1/queues").Expect(t, http.StatusOK)
	}
	for _, host := range []string{"example.com", "localhost.example.com", "127.0.0.1.example.com", "x.tarry.internal", "0.0.0.0", "192.0.2.1"} {
		s.get("http://"+host+"/v1/queues").Expect(t, http.StatusForbidden, "--host")
		s.get("http://"+host+"/healthz").Expect(t, http.StatusOK)
	}
	inner := s.handler
	s.handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		inner.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1)})))
	})
	s.get("http://192.0.2.1/v1/queues").Expect(t, http.StatusOK)
}

var writes = []string{
	"POST " + tasksOfQ, "DELETE " + tasksOfQ + "/a", "POST /queues/q/pause", "POST /queues/q/resume", "POST /queues/q/cancel?id=a",
	"POST /queues/q/run-now?id=a", "POST /queues/q/revive?count=1", "POST /queues/q/discard?count=1",
}

func TestWritesAreRefusedFromOtherOriginsAndWhenReadOnly(t *testing.T) {
	for _, c := range []struct {
		config  web.Config
		headers []string
	}{
		{headers: []string{"Sec-Fetch-Site", "cross-site"}},
		{headers: []string{"Sec-Fetch-Site", "same-site"}},
		{headers: []string{"Origin", "http://example.org"}},
		{headers: []string{"Origin", "null"}},
		{config: web.Config{Origins: []string{"", "http://example.org:1"}}, headers: []string{"Sec-Fetch-Site", "cross-site"}},
		{config: web.Config{ReadOnly: true}},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := newSite(t, c.config)
			s.kill(1, tarry.Task{Queue: "q"})
			tarrytest.Schedule(t, s.s, tarry.Task{Queue: "q", ID: "a", Delay: time.Hour})
			for _, write := range writes {
				method, path, _ := strings.Cut(write, " ")
				s.do(method, path, "{}", c.headers...).Expect(t, http.StatusForbidden)
			}
			s.do(http.MethodGet, "/v1/queues/q", "", c.headers...).Expect(t, http.StatusOK, `"pending":1,"overdue":0`, `"dead":1`, `"paused":false`)
		})
	}
}

func TestAProxysOriginCanBeNamed(t *testing.T) {
	s := newSite(t, web.Config{Origins: []string{"http://Tarry.internal:8000/"}})
	s.do(http.MethodPost, tasksOfQ, "{}", "Origin", "http://tarry.internal:8000").Expect(t, http.StatusCreated)
	s.do(http.MethodPost, tasksOfQ, "{}", "Origin", "http://tarry.internal").Expect(t, http.StatusForbidden, "--origin")
}

func TestReadOnlyPagesOfferNoAction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, web.Config{ReadOnly: true})
		s.kill(1, tarry.Task{Queue: "q", ID: "dead"})
		tarrytest.Schedule(t, s.s, tarry.Task{Queue: "q", ID: "live", Delay: time.Hour})
		pending, dead := s.get("/queues/q"), s.get("/queues/q?tab=dead")
		for _, page := range []tarrytest.Answer{pending, dead, s.follow(pending, "live"), s.follow(dead, "dead0")} {
			expectNone(t, page.Expect(t, http.StatusOK, "read-only"), `method="post"`, "…</a>")
		}
		s.get("/queues/q/cancel?id=live").Expect(t, http.StatusForbidden)
	})
}

func TestHiddenPayloadsAndPasswordsAreOnNoPage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, web.Config{HidePayloads: true})
		for _, id := range []string{"live", "gone"} {
			tarrytest.Schedule(t, s.s, tarry.Task{Queue: "q", ID: id, Payload: []byte("card-4111"), Headers: map[string]string{"session": "cookie-77"}})
		}
		tarrytest.Work(t, s.s, "q", func(_ context.Context, d tarry.Delivery) error {
			err := errors.New("dial postgres://shop:hunter2@db/x, or host=db password='hunter2 b'")
			if d.ID == "gone" {
				return tarry.Permanent(err)
			}
			return err
		}, tarry.Backoff(func(int) time.Duration { return time.Hour }))
		time.Sleep(time.Second)
		pending, dead := s.get("/queues/q"), s.get("/queues/q?tab=dead")
		shown := s.get(tasksOfQ + "/live")
		for _, page := range []tarrytest.Answer{pending, dead, s.follow(pending, "live"), s.follow(dead, "gone"), shown} {
			expectNone(t, page.Expect(t, http.StatusOK, "postgres://shop:xxxxx@db/x"), "card-4111", "cookie-77", "hunter2")
		}
		s.get("/queues/q?tab=dead&text=hunter").Expect(t, http.StatusOK, "No dead tasks match")
		s.do(http.MethodPost, tasksOfQ, shown.Body).Expect(t, http.StatusBadRequest, "payload_hidden")
	})
}

func TestAnyPrefixWorks(t *testing.T) {
	for _, strip := range []string{"/a/b c", "/a/b c/"} {
		synctest.Test(t, func(t *testing.T) {
			s := newSite(t, web.Config{})
			s.handler = http.StripPrefix(strip, s.handler)
			for _, queue := range []string{"q:1", ".."} {
				tarrytest.Schedule(t, s.s, tarry.Task{Queue: queue, ID: "../x", Delay: time.Hour})
				time.Sleep(time.Minute)
				task := s.follow(s.follow(s.get(strings.ReplaceAll(strip, " ", "%20")), queue+"<"), "../x")
				s.follow(task, "HTTP API").Expect(t, http.StatusOK, "openapi:")
				s.follow(s.follow(task, "Cancel"), "Yes").Expect(t, http.StatusOK, "was cancelled", "No pending tasks")
			}
		})
	}
}

func TestAnUncleanPathNamesNoOtherTask(t *testing.T) {
	s := newSite(t, web.Config{})
	tarrytest.Schedule(t, s.s, tarry.Task{Queue: "q", ID: "b"})
	for _, id := range []string{"a/../b", "/b", "./b"} {
		s.do(http.MethodDelete, tasksOfQ+"/"+id, "").Expect(t, http.StatusBadRequest, "percent-encode")
	}
	s.expectStats("q", 1, 0)
}
