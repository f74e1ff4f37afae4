package web

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/tarry-go/tarry/web/internal/api"
	"github.com/tarry-go/tarry/web/internal/problem"
)

// safetyHeaders are on every answer.
var safetyHeaders = http.Header{
	"Content-Security-Policy": {"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"},
	"X-Content-Type-Options": {"nosniff"},
	"Referrer-Policy":        {"same-origin"}, // with no-referrer, a browser would not say where a form is from
	"Cache-Control":          {"no-store"},
}

// A guard refuses requests before any of their body is read.
type guard struct {
	readOnly    bool
	token       *[sha256.Size]byte // hashed, so that comparing does not tell its length
	hosts       []string
	origins     []string
	crossOrigin *http.CrossOriginProtection
}

func newGuard(c Config) guard {
	g := guard{readOnly: c.ReadOnly, crossOrigin: http.NewCrossOriginProtection()}
	if c.Token != "" {
		g.token = new(sha256.Sum256([]byte(c.Token)))
	}
	for _, host := range c.Hosts {
		g.hosts = append(g.hosts, hostName(host))
	}
	for _, origin := range c.Origins {
		if origin = strings.ToLower(strings.TrimSuffix(origin, "/")); origin != "" { // which a request with none would match
			g.origins = append(g.origins, origin)
		}
	}
	return g
}

func (g guard) check(reply http.Header, r *http.Request) *problem.StatusError {
	forbidden := func(message string) *problem.StatusError {
		return &problem.StatusError{Status: http.StatusForbidden, Code: "forbidden", Message: message}
	}
	reads, escaped := r.Method == http.MethodGet || r.Method == http.MethodHead, r.URL.EscapedPath()
	switch {
	case reads && escaped == "/healthz": // a load balancer's probe has any Host, and no token
		return nil
	case !g.knowsHost(r):
		return forbidden(fmt.Sprintf("the host %.100q is not among this server's names; give them with --host or Config.Hosts", hostName(r.Host)))
	case !g.hasToken(r):
		reply.Add("WWW-Authenticate", `Basic realm="tarry", charset="UTF-8"`)
		reply.Add("WWW-Authenticate", `Bearer realm="tarry"`)
		return &problem.StatusError{Status: http.StatusUnauthorized, Code: "unauthorized", Message: "give the token as a bearer token, or as the password of a login with any name"}
	case g.crossOrigin.Check(r) != nil && !slices.Contains(g.origins, r.Header.Get("Origin")):
		return forbidden(fmt.Sprintf("a page from %.100q may change nothing at %.100q; if a proxy makes them differ, name the first with --origin or Config.Origins",
			r.Header.Get("Origin"), r.Host))
	case g.readOnly && !reads:
		return &problem.ErrReadOnly
	case r.ContentLength > api.MaxBody:
		return &api.ErrTooLarge
	case strings.TrimSuffix(escaped, "/") != strings.TrimSuffix(path.Clean(escaped), "/"):
		// A ServeMux would redirect it out of the prefix, and perhaps to another task.
		return &problem.StatusError{Status: http.StatusBadRequest, Code: "invalid", Message: "the path has an empty part, or one of dots; percent-encode an ID's slashes, or give it as ?id="}
	}
	return nil
}

func (g guard) hasToken(r *http.Request) bool {
	if g.token == nil {
		return true
	}
	_, given, _ := r.BasicAuth()
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		given = strings.TrimSpace(token)
	}
	sum := sha256.Sum256([]byte(given))
	return subtle.ConstantTimeCompare(sum[:], g.token[:]) == 1
}

func (g guard) knowsHost(r *http.Request) bool {
	if len(g.hosts) == 0 {
		return true
	}
	name := hostName(r.Host)
	if name == "localhost" || slices.Contains(g.hosts, name) {
		return true
	}
	ip := net.ParseIP(name)
	local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	return ip != nil && (ip.IsLoopback() || local != nil && ip.Equal(local.IP))
}

// hostName drops the port, which a tunnel or a proxy may change.
func hostName(host string) string {
	if net.ParseIP(host) == nil {
		host = (&url.URL{Host: host}).Hostname()
	}
	return strings.ToLower(strings.TrimSuffix(host, "."))
}
