package web

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/backend/memory"
	"github.com/tarry-go/tarry/testdata/tarrytest"
	"github.com/tarry-go/tarry/testdata/tarrytest/proxy"
	"github.com/tarry-go/tarry/web"
)

// A client holds each request that succeeds, and every answer, to the server's own description.
type client struct {
	t           *testing.T
	base        string
	headers     []string
	description *openapi3.T
	seen        map[string]bool // each operation with each status
}

func newClient(t *testing.T, s tarry.Scheduler) client {
	c := client{t: t, base: mount(t, s, web.Config{}), seen: map[string]bool{}}
	var err error
	c.description, err = openapi3.NewLoader().LoadFromData([]byte(tarrytest.Request(t, http.MethodGet, c.base+"/openapi.yaml", "").Body))
	tarrytest.Must(t, err)
	tarrytest.Must(t, c.description.Validate(t.Context()))
	// Clients must allow for more keys. But one that is sent and not described is a fault here.
	for _, schema := range c.description.Components.Schemas {
		if schema.Value.Type.Is("object") {
			schema.Value.AdditionalProperties.Has = new(false)
		}
	}
	return c
}

// call makes a request for the queue q, and the ID if the operation takes one.
func (c client) call(operation, id, body string) tarrytest.Answer {
	c.t.Helper()
	route := c.route(operation)
	target := c.base + strings.NewReplacer("{queue}", "q", "{id}", url.PathEscape(id)).Replace(route.Path)
	if route.Operation.Parameters.GetByInAndName("query", "id") != nil {
		target += "?id=" + url.QueryEscape(id)
	}
	answer := tarrytest.Request(c.t, route.Method, target, body, c.headers...)
	c.seen[fmt.Sprint(operation, " ", answer.Status)] = true

	r := httptest.NewRequestWithContext(c.t.Context(), route.Method, target, strings.NewReader(body))
	r.Header.Set("Content-Type", "application/json")
	options := &openapi3filter.Options{IncludeResponseStatus: true, AuthenticationFunc: openapi3filter.NoopAuthenticationFunc}
	request := &openapi3filter.RequestValidationInput{Request: r, Route: route, Options: options, PathParams: map[string]string{"queue": "q", "id": id}}
	if answer.Status < http.StatusBadRequest {
		tarrytest.Must(c.t, openapi3filter.ValidateRequest(c.t.Context(), request))
	}
	tarrytest.Must(c.t, openapi3filter.ValidateResponse(c.t.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: request, Status: answer.Status, Header: answer.Header, Body: io.NopCloser(strings.NewReader(answer.Body)), Options: options,
	}))
	return answer
}

func (c client) routes() (all []*routers.Route) {
	for path, item := range c.description.Paths.Map() {
		for method, operation := range item.Operations() {
			all = append(all, &routers.Route{Spec: c.description, Path: path, PathItem: item, Method: method, Operation: operation})
		}
	}
	return all
}

func (c client) route(operation string) *routers.Route {
	all := c.routes()
	return all[slices.IndexFunc(all, func(r *routers.Route) bool { return r.Operation.OperationID == operation })]
}

// on returns a client for another server, which adds to the same record.
func (c client) on(s tarry.Scheduler, config web.Config, headers ...string) client {
	c.base, c.headers = mount(c.t, s, config), headers
	return c
}

func (c client) callAll(id string) {
	for _, route := range c.routes() {
		body := ""
		if route.Operation.RequestBody != nil {
			body = `{"id": "all", "repeat": "@daily"}`
		}
		c.call(route.Operation.OperationID, id, body)
	}
}

// bare is a backend with none of the optional abilities.
type bare struct{ backend.Backend }

func (bare) Info() backend.Info { return backend.Info{Name: "bare"} }

func TestEveryDescribedAnswerComesAsDescribed(t *testing.T) {
	t.Parallel()
	link, url := proxy.Before(t, isolated(t, "postgres"))
	s := tarrytest.Open(t, url)
	c := newClient(t, s)

	const full = `{"queue": "q", "id": "a/b", "delay": "1h", "repeat": "@every 1h", "payload": {"n": 1}, "headers": {"a": "b"}, "headers_base64": {"/w==": "/w=="}, "if_exists": "keep"}`
	c.call("schedule", "", full).Expect(t, http.StatusCreated)
	c.call("schedule", "", full).Expect(t, http.StatusConflict, `"exists"`)
	c.call("schedule", "", `[{"id": 7, "at": 2000000000},`+full+"]").Expect(t, http.StatusConflict, `"results"`)
	c.call("schedule", "", `[{"id_base64": "/w==", "payload_base64": "/w==", "delay": "1h"}, {"id": "busy"}, {"id": "busy too"}]`).Expect(t, http.StatusCreated)
	c.call("schedule", "", `{"delay": "soon"}`).Expect(t, http.StatusBadRequest)
	c.call("getTask", "a/b", "").Expect(t, http.StatusOK, `"next"`, `"headers_base64"`)
	c.call("getTaskByQuery", "\xff", "").Expect(t, http.StatusOK, `"id_base64"`)
	c.on(s, web.Config{HidePayloads: true}).call("getTask", "a/b", "").Expect(t, http.StatusOK, `"payload_hidden"`)
	c.call("cancelTask", "a/b", "").Expect(t, http.StatusNoContent)
	c.call("cancelTaskByQuery", "7", "").Expect(t, http.StatusNoContent)
	w := tarrytest.Work(t, s, "q", func(ctx context.Context, _ tarry.Delivery) error { <-ctx.Done(); return nil }, tarry.Grace(0))
	w.Await("busy", 1)
	w.Await("busy too", 1)
	c.call("cancelTask", "busy", "").Expect(t, http.StatusConflict, `"running"`)
	c.call("cancelTaskByQuery", "busy too", "").Expect(t, http.StatusConflict)
	_ = w.Stop() // which reports the handlers that it had to cancel

	c.callAll("none")
	c.callAll(strings.Repeat("long", 100))
	c.on(s, web.Config{Token: "secret"}).callAll("a")
	c.on(s, web.Config{Hosts: []string{"localhost"}}, "Host", "example.com").callAll("a")
	c.on(tarrytest.New(t, bare{memory.New()}), web.Config{}).callAll("a")
	c.on(struct{ tarry.Scheduler }{s}, web.Config{}).callAll("a") // which tarry cannot see through
	link.Cut()
	c.on(s, web.Config{}).callAll("a")
	tarrytest.Must(t, s.Close())
	c.callAll("a")

	// These need a client that misbehaves, and slowAndLargeRequests has one.
	elsewhere := []string{"schedule 408", "schedule 413"}
	for _, route := range c.routes() {
		for status := range route.Operation.Responses.Map() {
			if answer := route.Operation.OperationID + " " + status; !c.seen[answer] && !slices.Contains(elsewhere, answer) {
				t.Errorf("%s is described, and never came", answer)
			}
		}
	}
}

func TestTheAPIOnEveryBackend(t *testing.T) {
	each(t, everyBackend, func(t *testing.T, name, url string) {
		s := tarrytest.Open(t, url)
		c := newClient(t, s)
		c.call("countQueue", "", "").Expect(t, http.StatusOK, `"overdue":0`, `"dead":0`)
		c.call("schedule", "", `{"id": "not/this"}`).Expect(t, http.StatusCreated)
		c.call("schedule", "", `[{"id_base64": "/y8=", "payload": {"n": 1}, "headers": {"shop": "eu"}}, {"id": "last", "delay": "2s"}]`).Expect(t, http.StatusCreated)
		if shown := c.call("getTask", "\xff/", ""); cannotList(name) {
			shown.Expect(t, http.StatusNotImplemented)
			c.call("countQueues", "", "").Expect(t, http.StatusOK, `"queue":"q","pending":null`)
		} else {
			shown.Expect(t, http.StatusOK, `"shop":"eu"`)
			c.call("countQueues", "", "").Expect(t, http.StatusOK, `"queue":"q","pending":3`)
		}
		c.call("cancelTask", "not/this", "").Expect(t, http.StatusNoContent)
		c.call("health", "", "").Expect(t, http.StatusOK)
		awaitPage(t, c.base+"/metrics", http.StatusOK, `tarry_queue_dead{queue="q"} 0`)

		w := tarrytest.Work(t, s, "q", nil)
		if got := w.Await("\xff/", 1); string(got.Payload) != `{"n":1}` || got.Headers["shop"] != "eu" {
			t.Errorf("the handler got %+v", got)
		}
		w.Await("last", 1)
		if runs := w.Runs("not/this"); len(runs) > 0 {
			t.Errorf("the cancelled task ran: %+v", runs)
		}
	})
}

func TestAnUnknownWriteCanBeRepeatedWithoutASecondTask(t *testing.T) {
	for name, body := range map[string]string{"one": `{"delay": "1h", "payload": "kept"}`, "batch": `[{"delay": "1h", "payload": "kept"}]`} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			direct := isolated(t, "redis")
			link, url := proxy.Before(t, direct)
			c, s := newClient(t, tarrytest.Open(t, url)), tarrytest.Open(t, direct)
			c.call("schedule", "", `{"delay": "2h"}`).Expect(t, http.StatusCreated)
			tarrytest.Must(t, link.DropReplies())
			var answer struct{ Retry json.RawMessage }
			tarrytest.Must(t, json.Unmarshal([]byte(c.call("schedule", "", body).Expect(t, http.StatusGatewayTimeout, `"unknown"`).Body), &answer))
			before, _, err := tarry.List(t.Context(), s, "q", tarry.Page{})
			if len(before) != 2 || err != nil {
				t.Fatalf("got %+v and %v; the write should have taken effect", before, err)
			}
			tarrytest.Must(t, link.Mend(t.Context()))
			tarrytest.Eventually(t, "the repeat", func() bool { return c.call("schedule", "", string(answer.Retry)).Status == http.StatusCreated })
			if after, _, err := tarry.List(t.Context(), s, "q", tarry.Page{}); !reflect.DeepEqual(after, before) || err != nil {
				t.Errorf("got %+v and %v, want %+v", after, err, before)
			}
		})
	}
}
