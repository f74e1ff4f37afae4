package web

import (
	"errors"
	"flag"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/testdata/tarrytest"
	"github.com/tarry-go/tarry/testdata/tarrytest/proxy"
	"github.com/tarry-go/tarry/web"
)

var screenshots = flag.String("screenshots", "", "a `folder` in which to keep pictures of the pages")

const markup = `<img src=x onerror="console.log('ran')"><script>console.log('ran')</script>`

// The browsers take turns, since each is several processes.
func TestOnCallInABrowser(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"postgres", "rabbitmq"} {
		t.Run(name, func(t *testing.T) {
			s, b := tarrytest.Open(t, isolated(t, name)), newBrowser(t)
			b.open(strings.Replace(mount(t, s, web.Config{Token: token, Hosts: []string{"localhost"}}), "://", "://me:"+token+"@", 1))
			b.see("main", "No queue of this namespace has tasks")

			odd := tarry.Task{ID: "../" + markup + "\xff", Payload: []byte(markup), Headers: map[string]string{"reason": markup, markup: markup}}
			kill(t, s, "charge", slices.Concat(failing(60, "order-", "timeout"), failing(2, "refund-", "declined"), []tarry.Task{odd})...)
			tarrytest.Schedule(t, s, tarry.Task{Queue: "charge", ID: "a/b", Delay: time.Hour})
			if cannotList(name) {
				b.see("[data-queue]", "charge unknown ~", " unknown unknown 63 no")
			} else {
				b.see("[data-queue]", "charge 1 0 none 0 63 no")
			}
			b.choose("charge")
			pauseAndResume(b, s)
			b.choose("A task's ID", " a/b ")
			b.choose("Cancel")
			b.choose("No, go back")
			b.choose("Cancel")
			b.see("h1", "Cancel a/b?")
			b.choose("Yes")
			b.see("main", "was cancelled")
			handleTheDead(b, s)
			w := tarrytest.Work(t, s, "charge", nil)
			if got := w.Await(odd.ID, 1); string(got.Payload) != markup {
				t.Errorf("the revived task is %+v", got)
			}
			tarrytest.AwaitAll(t, failing(60, "order-", ""), w)
			if !cannotList(name) {
				runNow(b, s, w)
			}
		})
	}
}

func pauseAndResume(b browser, s tarry.Scheduler) {
	for _, step := range []struct {
		button, shown string
		paused        bool
	}{{"Pause", "Paused paused", true}, {"Resume", "Paused no", false}} {
		b.choose(step.button)
		b.see("#counts", step.shown)
		if paused, err := tarry.Paused(b.t.Context(), s, "charge"); paused != step.paused || err != nil {
			b.t.Errorf("after %s, Paused returns %v and %v", step.button, paused, err)
		}
	}
}

func handleTheDead(b browser, s tarry.Scheduler) {
	b.choose("Dead")
	b.see("#reasons", "timeout 60 declined 2 "+markup+" 1")
	b.choose("<img")
	b.choose(`"../<img`)
	for _, part := range []string{"#failure", "#headers", "#payload"} {
		b.see(part, markup)
	}
	b.await(`document.querySelectorAll("img, script").length === 1`)
	b.choose("Revive")
	if !s.Capabilities().ExactCancel {
		b.choose("Yes")
	}
	awaitDead(b.t, s, "charge", 62)

	b.choose("Text in the ID", "refund-1")
	b.choose("refund-1")
	b.choose("Discard")
	b.see("h1", "Discard refund-1?")
	awaitDead(b.t, s, "charge", 62)
	b.choose("Yes")
	b.see("#reasons", "declined 1")

	b.choose("timeout")
	b.see("#tasks", "Next page")
	b.choose("Revive all that match")
	b.see("main", "Revive 60 dead tasks?", "The reason is timeout")
	b.choose("Yes")
	b.see("#job", "60 of 60 dead tasks revived,")
	awaitDead(b.t, s, "charge", 1)
}

func runNow(b browser, s tarry.Scheduler, w *tarrytest.Worker) {
	tarrytest.Schedule(b.t, s, tarry.Task{Queue: "charge", ID: "nightly", Repeat: "@every 10h"})
	b.choose("Recurring")
	b.choose("nightly")
	b.await(`document.querySelectorAll("#next time").length === 5`)
	b.choose("Run now")
	b.choose("Yes")
	w.Await("nightly", 1)
	if runs := w.Runs("a/b"); len(runs) > 0 {
		b.t.Errorf("the cancelled task ran: %+v", runs)
	}
}

func TestAPageFollowsTheBackendInABrowser(t *testing.T) {
	t.Parallel()
	link, url := proxy.Before(t, isolated(t, "redis"))
	s, b := tarrytest.Open(t, url), newBrowser(t)
	handler := web.New(s, web.Config{})
	defer handler.Close()
	server := httptest.NewServer(handler)
	defer server.Close()
	tarrytest.Schedule(t, s, tarry.Task{ID: "second", Delay: time.Hour})
	b.open(server.URL + "/queues/default")
	b.tabTo("second")
	b.await("window.sameDocument = true")

	tarrytest.Schedule(t, s, tarry.Task{ID: "first"})
	b.see("#tasks", "first")
	b.await(`document.activeElement.innerText === "second"`)
	link.Cut()
	b.see("main", "Outage")
	b.await(`!document.querySelector("table, dd")`)
	tarrytest.Must(t, link.Mend(t.Context()))
	b.see("#counts", "Pending 2 Overdue 1")
	server.Close()
	b.see("main", "This page cannot refresh")
	b.await("window.sameDocument")
}

func TestOnAPhoneInTheDarkInAnotherZone(t *testing.T) {
	t.Parallel()
	s, b := tarrytest.Open(t, isolated(t, "sqlite")), newBrowser(t)
	base, queue, long := mount(t, s, web.Config{}), strings.Repeat("q", 64), strings.Repeat("W", 255)
	kill(t, s, queue, append(failing(3, "order-", "charge: HTTP 502"), tarry.Task{ID: long, Headers: map[string]string{"reason": long}})...)
	at := time.Date(time.Now().Year()+1, 1, 31, 18, 30, 0, 0, time.UTC)
	tarrytest.Schedule(t, s, tarry.Task{Queue: queue, ID: long, At: at, Payload: []byte("\x00" + long), Headers: map[string]string{long: long}})
	tarrytest.Schedule(t, s, tarry.Task{Queue: queue, ID: "nightly", Repeat: "CRON_TZ=America/Argentina/Buenos_Aires 0 2 * * *", Payload: []byte(`{"a":1}`)})

	b.do(chromedp.EmulateViewport(360, 740, chromedp.EmulateMobile))
	_, zoneErr := chromedp.Call(b.ctx, emulation.SetTimezoneOverride, emulation.SetTimezoneOverrideParams{TimezoneID: "Asia/Tokyo"})
	_, darkErr := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: "dark"}}})
	_, localeErr := chromedp.Call(b.ctx, emulation.SetLocaleOverride, emulation.SetLocaleOverrideParams{Locale: "en-US"})
	tarrytest.Must(t, errors.Join(zoneErr, darkErr, localeErr))
	q := "/queues/" + queue
	for name, path := range map[string]string{
		"overview": "/", "pending": q, "recurring": q + "?tab=recurring", "dead": q + "?tab=dead", "task": q + "/task?id=" + long, "question": q + "/cancel?id=" + long,
	} {
		b.open(base + path)
		b.await(`!document.querySelector("[aria-busy]")`)
		b.await(`document.documentElement.scrollWidth <= 360`)
		b.await(`(red => red(getComputedStyle(document.body).backgroundColor) < 50 && red(getComputedStyle(document.body).color) > 200)(color => color.match(/\d+/)[0])`)
		b.await(`performance.getEntriesByType("resource").every(r => r.name.startsWith("` + base + `/") && r.responseStatus === 200)`)
		if *screenshots != "" {
			picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			tarrytest.Must(t, errors.Join(err, os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o600)))
		}
	}
	b.open(base + q + "/task?id=" + long)
	b.see("body", fmt.Sprintf("Feb 1, %d, 3:30:00 AM", at.Year()), "Times are in Asia/Tokyo")
}
