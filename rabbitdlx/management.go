package rabbitdlx

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/retry"
)

// A policy is the broker's, for one queue.
type policy struct {
	Pattern  string `json:"pattern"`
	ApplyTo  string `json:"apply-to"`
	Priority int    `json:"priority"`
	// The broker's values are numbers, strings and lists.
	Definition map[string]any `json:"definition"`
}

const ttlKey, exchangeKey, routingKeyKey = "message-ttl", "dead-letter-exchange", "dead-letter-routing-key"

// management is a client for the two calls of the HTTP API that tarry makes.
type management struct {
	base   string
	uri    amqp.URI
	client *http.Client
}

func newManagement(base string, uri amqp.URI, tlsConfig *tls.Config) (*management, error) {
	if base == "" && uri.Scheme == "amqps" {
		base = "https://" + net.JoinHostPort(uri.Host, "15671")
	} else if base == "" {
		base = "http://" + net.JoinHostPort(uri.Host, "15672")
	}
	if u, err := url.Parse(base); err != nil || u.Host == "" || u.User != nil || u.Scheme != "http" && u.Scheme != "https" {
		return nil, fmt.Errorf("%w management: it must be like http://host:15672, with no credentials", backend.ErrInvalid)
	}
	transport := &http.Transport{TLSClientConfig: tlsConfig.Clone(), DisableKeepAlives: true}
	return &management{
		base: strings.TrimSuffix(base, "/"), uri: uri,
		client: &http.Client{Transport: transport, Timeout: retry.CallTimeout},
	}, nil
}

// policy returns a new one for the queue of that name, if there is none.
func (m *management) policy(ctx context.Context, name string) (policy, error) {
	// Only one policy applies to a queue, so this one outranks a catch-all.
	p := policy{Pattern: "^" + regexp.QuoteMeta(name) + "$", ApplyTo: "queues", Priority: 100, Definition: map[string]any{}}
	body, err := m.call(ctx, http.MethodGet, name, nil)
	if err == nil && body != nil {
		err = json.Unmarshal(body, &p)
	}
	return p, describe("read the policy", err)
}

func (m *management) setPolicy(ctx context.Context, name string, p policy) error {
	body, err := json.Marshal(p)
	if err == nil {
		_, err = m.call(ctx, http.MethodPut, name, body)
	}
	return describe("set the policy", err)
}

func (m *management) call(ctx context.Context, method, policyName string, body []byte) ([]byte, error) {
	address := m.base + "/api/policies/" + url.PathEscape(m.uri.Vhost) + "/" + url.PathEscape(policyName)
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.SetBasicAuth(m.uri.Username, m.uri.Password)
	request.Header.Set("Content-Type", "application/json")
	response, err := m.client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("%w; enable the rabbitmq_management plugin, or name its address in the management parameter", err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, 1<<20))
	switch status := response.StatusCode; {
	case status == http.StatusNotFound && method == http.MethodGet:
		return nil, nil
	case status == http.StatusUnauthorized:
		return nil, fmt.Errorf("%w credentials: the user %q needs the policymaker tag", backend.ErrInvalid, m.uri.Username)
	case status >= http.StatusMultipleChoices:
		return nil, fmt.Errorf("%s: %.200q", response.Status, answer)
	}
	return answer, err
}
