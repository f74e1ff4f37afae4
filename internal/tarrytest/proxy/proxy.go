// Package proxy puts a toxiproxy between a test and its server.
package proxy

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/rs/zerolog"

	"github.com/tarry-go/tarry/internal/tarrytest"
)

// A Proxy forwards loopback connections until the test ends.
type Proxy struct{ proxy *toxiproxy.Proxy }

// New listens on an address, whose port may be 0.
func New(tb testing.TB, listen, upstream string) *Proxy {
	tb.Helper()
	server := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	p := toxiproxy.NewProxy(server, "test", listen, upstream)
	tarrytest.Must(tb, p.Start())
	tb.Cleanup(p.Stop)
	return &Proxy{p}
}

// Before returns a proxy for a URL's server, and the URL that leads through it.
func Before(tb testing.TB, rawURL string) (*Proxy, string) {
	tb.Helper()
	u, err := url.Parse(rawURL)
	tarrytest.Must(tb, err)
	p := New(tb, "127.0.0.1:0", u.Host)
	u.Host = p.proxy.Listen
	return p, u.String()
}

// RoundTrip is what Slow adds: about that between two zones of a cloud.
const RoundTrip = 5 * time.Millisecond

// Slow adds RoundTrip to every exchange.
func (p *Proxy) Slow() error { return p.Delay(RoundTrip) }

// Delay adds whole milliseconds to every exchange.
func (p *Proxy) Delay(roundTrip time.Duration) error {
	_, err := p.proxy.Toxics.AddToxicJson(strings.NewReader(
		fmt.Sprintf(`{"type": "latency", "stream": "downstream", "attributes": {"latency": %d}}`, roundTrip.Milliseconds())))
	return err
}

// Distant returns a URL that leads to the same server through a Slow proxy.
func Distant(tb testing.TB, rawURL string) string {
	tb.Helper()
	p, url := Before(tb, rawURL)
	tarrytest.Must(tb, p.Slow())
	return url
}

// Addr is the host and port that the proxy listens on.
func (p *Proxy) Addr() string { return p.proxy.Listen }

// Cut closes every connection, and refuses new ones until Mend.
func (p *Proxy) Cut() { p.proxy.Stop() }

// Stall swallows what is sent in either direction, and closes nothing.
func (p *Proxy) Stall() error {
	if err := p.swallow("upstream"); err != nil {
		return err
	}
	return p.DropReplies()
}

// DropReplies lets requests reach the server, and swallows its answers.
func (p *Proxy) DropReplies() error { return p.swallow("downstream") }

func (p *Proxy) swallow(stream string) error {
	_, err := p.proxy.Toxics.AddToxicJson(strings.NewReader(fmt.Sprintf(`{"type": "timeout", "stream": %q}`, stream)))
	return err
}

// Mend closes the connections that have lost data, and lets new ones through.
func (p *Proxy) Mend(ctx context.Context) error {
	p.proxy.Stop()
	p.proxy.Toxics.ResetToxics(ctx)
	return p.proxy.Start()
}
