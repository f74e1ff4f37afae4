package dashboard

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/tarry-go/tarry/internal/names"
	"github.com/tarry-go/tarry/web/internal/inspect"
)

// links are relative to one page, so the dashboard need not know its prefix. IDs go in the
// query, where a browser leaves dots, slashes and any bytes alone.
type links struct {
	Root  string // leads to the overview
	Queue string
}

func linksOf(r *http.Request) links {
	depth := strings.Count(r.URL.EscapedPath(), "/") - 1
	return links{Root: "./" + strings.Repeat("../", depth), Queue: names.FromPath(r.PathValue("queue"))}
}

// In returns the links of another queue.
func (l links) In(queue string) links { return links{l.Root, queue} }

// To leads to a page of the queue, or with "" to the queue's own. params are names and
// values by turns, of which the empty are left out.
func (l links) To(page string, params ...string) string {
	link := l.Root + "queues/" + names.ToPath(l.Queue)
	if page != "" {
		link += "/" + page
	}
	query := url.Values{}
	for pair := range slices.Chunk(params, 2) {
		if pair[1] != "" {
			query.Set(pair[0], pair[1])
		}
	}
	if len(query) > 0 {
		link += "?" + query.Encode()
	}
	return link
}

// Matching is To for a page that takes a filter.
func (l links) Matching(page string, f inspect.Filter, params ...string) string {
	until := ""
	if f.Until != 0 {
		until = strconv.FormatInt(f.Until, 10)
	}
	return l.To(page, append(params, "id", f.ID, "reason", f.Reason, "text", f.Text, "until", until)...)
}

func filterOf(query url.Values) inspect.Filter {
	until, _ := strconv.ParseInt(query.Get("until"), 10, 64) // zero for none
	return inspect.Filter{ID: query.Get("id"), Reason: query.Get("reason"), Text: strings.TrimSpace(query.Get("text")), Until: until}
}
