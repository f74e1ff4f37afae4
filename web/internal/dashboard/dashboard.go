// Package dashboard is the pages for the person on call.
package dashboard

import (
	"bytes"
	"context"
	"embed"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/internal/names"
	"github.com/tarry-go/tarry/web/internal/inspect"
	"github.com/tarry-go/tarry/web/internal/problem"
)

const (
	// pageWait is how long a page waits for what it shares with other viewers. What takes
	// longer comes with a later refresh.
	pageWait = 120 * time.Millisecond
	// jobWait lets a small job end before its queue is shown.
	jobWait = 2 * time.Second

	// callTimeout bounds what a request asks of the backend by itself.
	callTimeout = time.Minute

	// A page refreshes more often than the cache's period, so that one tab sees every value.
	refreshEvery = 2 * time.Second
	refreshSoon  = 500 * time.Millisecond
)

//go:embed templates static
var files embed.FS

var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(formats).ParseFS(files, "templates/*.html"))
})

// Mode says what the pages leave out.
type Mode struct{ ReadOnly, HidePayloads bool }

// A Dashboard serves one scheduler.
type Dashboard struct {
	scheduler tarry.Scheduler
	reader    *inspect.Reader
	mode      Mode
	jobs      *jobs
}

// New returns a Dashboard, which must be closed.
func New(s tarry.Scheduler, reader *inspect.Reader, mode Mode) *Dashboard {
	return &Dashboard{scheduler: s, reader: reader, mode: mode, jobs: newJobs(s, reader.Changed)}
}

// Close stops the jobs that are running, and tells of them.
func (d *Dashboard) Close() error { return d.jobs.close() }

// Register adds the routes.
func (d *Dashboard) Register(mux *http.ServeMux) {
	for pattern, handle := range map[string]func(*visit) error{
		"GET /{$}":                     d.showOverview,
		"GET /queues":                  openQueue,
		"GET /queues/{queue}":          d.showQueue,
		"GET /queues/{queue}/find":     d.findTask,
		"GET /queues/{queue}/task":     d.showTask,
		"GET /queues/{queue}/dead":     d.showDead,
		"POST /queues/{queue}/pause":   d.setPaused(tarry.Pause, "paused"),
		"POST /queues/{queue}/resume":  d.setPaused(tarry.Resume, "resumed"),
		"GET /queues/{queue}/cancel":   askToCancel,
		"POST /queues/{queue}/cancel":  d.cancel,
		"GET /queues/{queue}/run-now":  askToRunNow,
		"POST /queues/{queue}/run-now": d.runNow,
		"GET /queues/{queue}/revive":   d.askAboutDead(revival),
		"POST /queues/{queue}/revive":  d.actOnDead(revival),
		"GET /queues/{queue}/discard":  d.askAboutDead(discarding),
		"POST /queues/{queue}/discard": d.actOnDead(discarding),
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { d.serve(w, r, handle) })
	}
	mux.HandleFunc("GET /static/{file}", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFileFS(w, r, files, "static/"+r.PathValue("file"))
	})
}

// A visit is a request for a page, and what every page has.
type visit struct {
	Mode
	links
	Title   string
	Notice  string
	Outage  string        // why the server does not answer
	Refresh time.Duration // zero for a page that stands still

	ctx   context.Context
	query url.Values
	w     http.ResponseWriter
}

func (d *Dashboard) serve(w http.ResponseWriter, r *http.Request, handle func(*visit) error) {
	ctx, cancel := context.WithTimeout(r.Context(), callTimeout)
	defer cancel()
	v := &visit{Mode: d.mode, links: linksOf(r), ctx: ctx, query: r.URL.Query(), w: w}
	v.Notice = notices[v.query.Get("done")]
	var err error
	if r.PathValue("queue") != "" {
		err = v.checkQueue()
	}
	if err == nil {
		err = handle(v)
	}
	if err == nil {
		return
	}
	failure := problem.OfRead(err)
	v.Title, v.Notice, v.Refresh = http.StatusText(failure.Status), "", 0
	if err := render(v, failure.Status, "error.html", failure); err != nil {
		failure.Write(w)
	}
}

func (v *visit) checkQueue() error {
	if err := names.Check(v.Queue); err != nil {
		v.Queue = ""
		return fmt.Errorf("%w queue: %w", tarry.ErrInvalid, err)
	}
	return nil
}

// render gives a template the visit, with its own data as Page.
func render[T any](v *visit, status int, name string, page T) error {
	var html bytes.Buffer
	if err := templates().ExecuteTemplate(&html, name, struct {
		*visit
		Page T
	}{v, page}); err != nil {
		return err
	}
	if v.Outage != "" {
		status = http.StatusServiceUnavailable
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = html.WriteTo(v.w) // it fails only if the viewer has gone
	return nil
}

// redirect leaves the link relative, as http.Redirect would not.
func (v *visit) redirect(link string) error {
	v.w.Header().Set("Location", link)
	v.w.WriteHeader(http.StatusSeeOther)
	return nil
}
