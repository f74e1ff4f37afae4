package web_test

import (
	"context"
	"encoding/hex"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/backend/memory"
	"github.com/tarry-go/tarry/internal/retry"
	"github.com/tarry-go/tarry/testdata/tarrytest"
	"github.com/tarry-go/tarry/web"
)

// countingBackend counts the calls that the pages cause.
type countingBackend struct {
	backend.Backend
	backend.Inspector
	calls atomic.Int64
}

func (b *countingBackend) Unwrap() backend.Backend { return b.Backend }

func (b *countingBackend) Stats(ctx context.Context, queue string, now time.Time) (backend.Stats, error) {
	b.calls.Add(1)
	return b.Inspector.Stats(ctx, queue, now)
}

func (b *countingBackend) List(ctx context.Context, queue string, after backend.Cursor, limit int) ([]backend.Stored, error) {
	b.calls.Add(1)
	return b.Inspector.List(ctx, queue, after, limit)
}

func TestTenTabsCostNoMoreThanOne(t *testing.T) {
	cost := func(tabs int) (calls int64) {
		synctest.Test(t, func(t *testing.T) {
			store := memory.New()
			b := &countingBackend{Backend: store, Inspector: store.(backend.Inspector)}
			s := siteOf(t, tarrytest.New(t, b), web.Config{})
			tarrytest.ScheduleMany(t, s.s, 3, tarry.Task{Queue: "q", Delay: time.Hour})
			var viewers sync.WaitGroup
			end := time.Now().Add(time.Minute)
			for tab := range tabs {
				viewers.Go(func() {
					for time.Sleep(time.Duration(tab) * 190 * time.Millisecond); time.Now().Before(end); time.Sleep(2 * time.Second) {
						for _, path := range []string{"/", "/queues/q", "/queues/q?tab=recurring", "/metrics"} {
							s.get(path)
						}
					}
				})
			}
			viewers.Wait()
			calls = b.calls.Load()
			time.Sleep(time.Hour)
			if idle := b.calls.Load() - calls; idle > 0 {
				t.Errorf("there were %d calls with no tab open", idle)
			}
		})
		return calls
	}
	if one, ten := cost(1), cost(10); one < 20 || ten > one {
		t.Errorf("in a minute one tab made %d calls, and ten made %d", one, ten)
	}
}

var rowID = regexp.MustCompile(`<th scope="row">\s+<a href="[^"]*">([^<]*)</a>`)

// listed follows the pages to their end.
func (s site) listed(path string) (ids []string) {
	for page := s.get(path); ; page = s.follow(page, "Next page") {
		rows := rowID.FindAllStringSubmatch(page.Body, -1)
		if len(rows) > 50+strings.Count(page.Body, ">running</span>") { // running series come above the first page
			s.t.Errorf("%s has %d rows", page.URL, len(rows))
		}
		for _, row := range rows {
			ids = append(ids, row[1])
		}
		if !strings.Contains(page.Body, "Next page") {
			return ids
		}
	}
}

func TestPagesHaveEachTaskOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, web.Config{})
		s.kill(120, tarry.Task{ID: "dead-a", Payload: []byte("Timeout")})
		s.kill(70, tarry.Task{ID: "dead-b", Payload: []byte("refused")})
		tarrytest.ScheduleMany(t, s.s, 700, tarry.Task{ID: "plain", Delay: time.Hour})
		tarrytest.ScheduleMany(t, s.s, 110, tarry.Task{ID: "series", Repeat: "@every 2h"})
		tarrytest.ScheduleMany(t, s.s, 60, tarry.Task{ID: "busy"})
		tarrytest.Schedule(t, s.s, tarry.Task{ID: "a-busy-series", Repeat: "@every 2h", At: time.Now()})
		tarrytest.Work(t, s.s, "", func(ctx context.Context, _ tarry.Delivery) error { <-ctx.Done(); return nil }, tarry.Grace(0))
		time.Sleep(time.Second)
		for query, want := range map[string]int{"": 810, "tab=running": 61, "tab=recurring": 111, "tab=dead": 190, "tab=dead&reason=refused": 70, "tab=dead&text=timeOUT": 120} {
			ids := s.listed("/queues/default?" + query)
			if distinct := len(slices.Compact(slices.Sorted(slices.Values(ids)))); len(ids) != want || distinct != want {
				t.Errorf("%q lists %d tasks, %d of them distinct; want %d", query, len(ids), distinct, want)
			}
		}
	})
}

func TestTheChartCountsEachTaskInOneBar(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, web.Config{})
		for n, delay := range []time.Duration{0, time.Minute, time.Minute + 1, 3 * time.Hour, 9 * 365 * 24 * time.Hour} {
			tarrytest.ScheduleMany(t, s.s, n+1, tarry.Task{ID: delay.String(), Delay: delay})
		}
		var got []string
		for _, bar := range regexp.MustCompile(`<th scope="row">([^<]+)</th>\s+<td class="number">(\d+)`).FindAllStringSubmatch(s.get("/queues/default").Body, -1) {
			got = append(got, bar[1]+": "+bar[2])
		}
		if want := []string{"overdue: 1", "within 1 min: 2", "1 to 5 min: 3", "1 to 6 hours: 4", "later: 5"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestATasksPageHasItsWholePayload(t *testing.T) {
	s := newSite(t, web.Config{})
	for payload, want := range map[string]string{
		`{"n":12345678901234567890,"a":[]}`:                   "{\n  &#34;n&#34;: 12345678901234567890,\n  &#34;a&#34;: []\n}",
		"\x00\xff<b>":                                         "00000000  00 ff 3c 62 3e",
		"two\nlines\u202e":                                    "two\nlines\\u202e",
		strings.Repeat("x", 512<<10-3) + "end":                "xxxend</pre>",
		strings.Repeat("[", 9000) + strings.Repeat("]", 9000): "[[[]]]",
	} {
		tarrytest.Schedule(t, s.s, tarry.Task{ID: "a", Payload: []byte(payload)})
		s.get("/queues/default/task?id=a").Expect(t, http.StatusOK, want)
	}
}

func TestLookUpTakesAnIDAsItIsPasted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, web.Config{})
		s.kill(1, tarry.Task{ID: "dead", Payload: []byte("declined")})
		for _, id := range []string{"a", " b", "b", "c\xff"} {
			tarrytest.Schedule(t, s.s, tarry.Task{ID: id, Payload: []byte(hex.EncodeToString([]byte(id)) + "!")})
		}
		for typed, want := range map[string]string{" a\t": "61!", " b": "2062!", `"c\xff"`: "63ff!", "dead0": "declined"} {
			s.get("/queues/default/find?id="+url.QueryEscape(typed)).Expect(t, http.StatusOK, want)
		}
		s.get("/queues/default/find?id=none").Expect(t, http.StatusNotFound, "No task with this ID")
		s.get("/queues/not%20a%20name").Expect(t, http.StatusBadRequest, "invalid queue")
	})
}

func TestRunNowKeepsADueTasksPlaceAndASeriesTimes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, web.Config{})
		due := tarrytest.Schedule(t, s.s, tarry.Task{ID: "due"})
		tarrytest.Schedule(t, s.s, tarry.Task{ID: "series", Repeat: "@every 10h"})
		time.Sleep(time.Minute)
		s.do(http.MethodPost, "/queues/default/run-now?id=due", "").Expect(t, http.StatusOK, "keeps its place")
		if task, err := tarry.Get(t.Context(), s.s, "", "due"); !task.At.Equal(due.At) || err != nil {
			t.Errorf("it is due at %v (%v), want %v", task.At, err, due.At)
		}
		s.do(http.MethodPost, "/queues/default/run-now?id=series", "").Expect(t, http.StatusOK, "was made due")
		s.get("/queues/default/task?id=series").Expect(t, http.StatusOK, "2000-01-01 00:01:00", "2000-01-01 10:00:00", "2000-01-02 16:00:00")
	})
}

// fadingBackend answers one ping slowly, and no other.
type fadingBackend struct {
	backend.Backend
	answered atomic.Bool
}

func (b *fadingBackend) Ping(ctx context.Context) error {
	if b.answered.Swap(true) {
		return retry.Sleep(ctx, time.Hour)
	}
	return retry.Sleep(ctx, 4*time.Second)
}

func TestASlowPingDoesNotHideTheOutageThatFollows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := siteOf(t, tarrytest.New(t, &fadingBackend{Backend: memory.New()}), web.Config{})
		s.get("/healthz").Expect(t, http.StatusOK)
		time.Sleep(3 * time.Second)
		s.get("/healthz").Expect(t, http.StatusServiceUnavailable)
		s.get("/").Expect(t, http.StatusServiceUnavailable, "no answer in 5s")
	})
}
