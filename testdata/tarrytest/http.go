package tarrytest

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
)

// An Answer is an HTTP response that has been read.
type Answer struct {
	Status int
	Header http.Header
	Body   string
	URL    string // after any redirects
}

// Request makes one, on a connection of its own. headers are names and values by turns.
func Request(tb testing.TB, method, url, body string, headers ...string) Answer {
	tb.Helper()
	ctx, cancel := context.WithTimeout(tb.Context(), 2*Patience)
	defer cancel()
	r, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	Must(tb, err)
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	r.Host = r.Header.Get("Host")
	response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Do(r)
	Must(tb, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	Must(tb, err)
	return Answer{response.StatusCode, response.Header, string(text), response.Request.URL.String()}
}

// Expect ends the test unless the answer has a status, and each of some texts.
func (a Answer) Expect(tb testing.TB, status int, texts ...string) Answer {
	tb.Helper()
	for _, text := range append(texts, "") {
		if a.Status != status || !strings.Contains(a.Body, text) {
			tb.Fatalf("%s: want status %d and %q, got %d and:\n%.5000s", a.URL, status, text, a.Status, a.Body)
		}
	}
	return a
}
