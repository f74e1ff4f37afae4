// Package dsn takes tarry's parameters out of a connection URL and keeps its
// passwords out of errors.
//
// It does not use url.Parse, which refuses lists of hosts, re-encodes what the
// client should get unchanged, and quotes its input when it fails.
package dsn

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

var (
	schemePattern = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*$`)
	hostsPattern  = regexp.MustCompile(`^((\[[^\]]*\]|tcp\([^)]*\)|[^:,]*)(:\d*)?(,|$))*$`)

	errNoScheme = errors.New("it needs a scheme, as in sqlite:tasks.db or redis://localhost")
	errEncoding = errors.New("malformed host or password; percent-encode any / ? # % or @ in a user name or password")
)

// A URL is a connection URL, split no further than tarry needs.
type URL struct {
	Scheme  string // in lower case
	base    string // from after the scheme's colon up to the query
	query   []param
	secrets []string
}

type param struct{ name, value, raw string }

// Parse splits raw. Its errors quote none of it.
func Parse(raw string) (URL, error) {
	scheme, rest, ok := strings.Cut(strings.TrimSpace(raw), ":")
	if !ok || !schemePattern.MatchString(scheme) {
		return URL{}, errNoScheme
	}
	base, query, _ := strings.Cut(rest, "?")
	u := URL{Scheme: strings.ToLower(scheme), base: base}
	if err := u.parseAuthority(); err != nil {
		return URL{}, err
	}
	if err := u.parseQuery(query); err != nil {
		return URL{}, err
	}
	return u, nil
}

// parseAuthority refuses a URL in which a stray delimiter has pushed part of a
// password into the host or path, where a client's error would show it.
func (u *URL) parseAuthority() error {
	rest, ok := strings.CutPrefix(u.base, "//")
	if !ok {
		return nil
	}
	authority, path, _ := strings.Cut(rest, "/")
	at := strings.LastIndexByte(authority, '@')
	spilled := strings.Contains(authority, ":") && strings.Contains(path, "@")
	if spilled || strings.Contains(authority, "#") || !hostsPattern.MatchString(authority[at+1:]) {
		return errEncoding
	}
	_, password, _ := strings.Cut(authority[:max(at, 0)], ":")
	plain, err := url.PathUnescape(password)
	if err != nil {
		return errEncoding
	}
	u.addSecrets(password, plain)
	return nil
}

func (u *URL) parseQuery(query string) error {
	for raw := range strings.SplitSeq(query, "&") {
		if raw == "" {
			continue
		}
		rawName, rawValue, _ := strings.Cut(raw, "=")
		if strings.Contains(rawName, "@") {
			return errEncoding
		}
		name, nameErr := url.QueryUnescape(rawName)
		value, valueErr := url.QueryUnescape(rawValue)
		if nameErr != nil || valueErr != nil {
			return errors.New("a parameter has a malformed percent escape; write % as %25")
		}
		if lower := strings.ToLower(name); strings.Contains(lower, "password") || strings.Contains(lower, "secret") {
			u.addSecrets(rawValue, value)
		}
		u.query = append(u.query, param{name: name, value: value, raw: raw})
	}
	return nil
}

// Take removes the parameters named in own. It returns their values, and the
// URL that is left, in which the other parameters are as the user wrote them.
func (u URL) Take(own []string) (rest string, values map[string]string, err error) {
	values = map[string]string{}
	var kept []string
	for _, p := range u.query {
		if !slices.Contains(own, p.name) {
			if meant, ok := nearMiss(p.name, own); ok {
				return "", nil, fmt.Errorf("unknown parameter %q; did you mean %q?", p.name, meant)
			}
			kept = append(kept, p.raw)
			continue
		}
		if _, twice := values[p.name]; twice {
			return "", nil, fmt.Errorf("the parameter %q is set twice", p.name)
		}
		if p.value == "" {
			return "", nil, fmt.Errorf("the parameter %q has no value", p.name)
		}
		values[p.name] = p.value
	}
	rest = u.Scheme + ":" + u.base
	if len(kept) > 0 {
		rest += "?" + strings.Join(kept, "&")
	}
	return rest, values, nil
}

func nearMiss(name string, own []string) (meant string, ok bool) {
	for _, candidate := range own {
		edits := 2 // one swap of neighbours
		if len(candidate) < 5 {
			edits = 1
		}
		if levenshtein.ComputeDistance(strings.ToLower(name), candidate) <= edits {
			return candidate, true
		}
	}
	return "", false
}
