// Package web serves a scheduler over HTTP: a dashboard for the person on call, and an
// API for producers in any language.
//
// Its links are relative, so it works under any prefix:
//
//	h := web.New(s, web.Config{})
//	defer h.Close()
//	mux.Handle("/admin/tarry/", requireLogin(http.StripPrefix("/admin/tarry", h)))
//
// With the zero Config, anyone who reaches the handler can read and change every task.
// It serves the API's description as openapi.yaml.
package web

import (
	"maps"
	"net/http"
	"path"
	"strings"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/web/internal/api"
	"github.com/tarry-go/tarry/web/internal/dashboard"
	"github.com/tarry-go/tarry/web/internal/inspect"
)

// Config says who may use a Handler, and for what.
type Config struct {
	// ReadOnly refuses every change, in the dashboard and in the API.
	ReadOnly bool

	// HidePayloads shows no stored task's payload, and no value of its headers.
	HidePayloads bool

	// Token, if it is set, is needed for all but /healthz: as a bearer token, or as the
	// password of a basic login with any name.
	Token string

	// Hosts, if there are any, are the only names that a request's Host header may have,
	// beside loopback's and the address that it came to. Set them if nothing but the
	// network keeps strangers out, since any web page can point its own name there.
	Hosts []string

	// Origins, such as "http://tarry.internal:8000", are those whose pages may make changes
	// beside the handler's own. One is needed behind a proxy that changes the Host header,
	// if browsers reach that without TLS.
	Origins []string
}

// A Handler serves the dashboard and the API. It asks the backend nothing while it has
// no requests. Timeouts for slow clients are the http.Server's to set.
type Handler struct {
	guard     guard
	routes    *http.ServeMux
	reader    *inspect.Reader
	dashboard *dashboard.Dashboard
}

// New returns a Handler for s.
func New(s tarry.Scheduler, c Config) *Handler {
	h := &Handler{guard: newGuard(c), routes: http.NewServeMux(), reader: inspect.NewReader(s)}
	h.dashboard = dashboard.New(s, h.reader, dashboard.Mode{ReadOnly: c.ReadOnly, HidePayloads: c.HidePayloads})
	h.dashboard.Register(h.routes)
	(&api.API{Scheduler: s, Reader: h.reader, HidePayloads: c.HidePayloads}).Register(h.routes)
	return h
}

// ServeHTTP implements http.Handler.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	maps.Copy(w.Header(), safetyHeaders)
	if location := missingSlash(r); location != "" {
		w.Header().Set("Location", location)
		w.WriteHeader(http.StatusTemporaryRedirect)
		return
	}
	r = rooted(r)
	if refusal := h.guard.check(w.Header(), r); refusal != nil {
		refusal.Write(w)
		return
	}
	h.routes.ServeHTTP(w, r)
}

// Close ends the work that requests have left running: counts, and revivals or discards of
// many dead tasks. Its error tells of those that it has left unfinished. It does not close
// the scheduler.
func (h *Handler) Close() error {
	defer h.reader.Close()
	return h.dashboard.Close()
}

// missingSlash returns where to send a browser that has asked for the bare prefix, against
// which relative links would lead out of it.
func missingSlash(r *http.Request) string {
	asked, _, _ := strings.Cut(r.RequestURI, "?")
	if r.URL.Path != "" || asked == "" || strings.HasSuffix(asked, "/") {
		return ""
	}
	return "./" + path.Base(asked) + "/"
}

// rooted gives a path back the slash that a stripped prefix may have taken along.
func rooted(r *http.Request) *http.Request {
	if !strings.HasPrefix(r.URL.Path, "/") {
		r = r.Clone(r.Context())
		r.URL.Path, r.URL.RawPath = "/"+r.URL.Path, "/"+r.URL.EscapedPath()
	}
	return r
}
