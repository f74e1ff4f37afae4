package rabbitdlx

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/dsn"
	"github.com/tarry-go/tarry/internal/hedge"
	"github.com/tarry-go/tarry/internal/retry"
	"github.com/tarry-go/tarry/internal/tlsconf"
)

func init() {
	backend.Register(backend.Driver{
		Schemes: []string{"amqp", "amqps"},
		Params:  append([]string{"journal", "classic", "ack_timeout", "management"}, tlsconf.Params...),
		Open:    open,
	})
}

func open(ctx context.Context, src backend.Source) (backend.Backend, error) {
	journaled, journalErr := src.Params.Bool("journal")
	classic, classicErr := src.Params.Bool("classic")
	ackTimeout, timeoutErr := src.Params.Duration("ack_timeout")
	urls := dsn.SplitHosts(src.URL)
	nodes, tlsConfig, urlErr := parseURLs(urls, src.Params)
	if err := errors.Join(journalErr, classicErr, timeoutErr, urlErr); err != nil {
		return nil, err
	}
	api, err := newManagement(src.Params["management"], nodes, tlsConfig)
	if err != nil {
		return nil, err
	}
	b, err := start(ctx, dialer(urls, src.Config, tlsConfig), Config{Config: src.Config, Journal: journaled, Classic: classic, AckTimeout: ackTimeout})
	if err != nil {
		return nil, err
	}
	b.management = api
	return b, nil
}

// parseURLs returns no TLS configuration if the client is to make its own.
func parseURLs(urls []string, params backend.Params) (nodes []amqp.URI, _ *tls.Config, _ error) {
	for _, raw := range urls {
		uri, err := amqp.ParseURI(raw)
		if quoting, ok := errors.AsType[*url.Error](err); ok {
			err = quoting.Err
		} else if u, _ := url.Parse(raw); err == nil && len(urls) > 1 && u.Hostname() == "" {
			err = errors.New("a host is missing")
		}
		if err != nil {
			return nil, nil, fmt.Errorf("%w URL: %w", backend.ErrInvalid, err)
		}
		nodes = append(nodes, uri)
	}
	switch {
	case !tlsconf.Given(params):
		return nodes, nil, nil
	case nodes[0].Scheme != "amqps":
		return nil, nil, fmt.Errorf("%w URL: certificates need the scheme amqps", backend.ErrInvalid)
	}
	config := &tls.Config{ServerName: nodes[0].ServerName}
	return nodes, config, tlsconf.Load(config, params)
}

func dialer(urls []string, config backend.Config, tlsConfig *tls.Config) Dialer {
	nodes := newHosts(urls)
	race := hedge.Race[*amqp.Connection]{
		HeadStart: sameHeadStart, Discard: closeConn,
		Ask: func(ctx context.Context, url string) (*amqp.Connection, error) {
			return dialNode(ctx, url, config, tlsConfig)
		},
	}
	return func(ctx context.Context) (*amqp.Connection, error) {
		if ctx.Value(otherNodeKey{}) != nil {
			nodes.Pass()
		}
		return race.Among(ctx, nodes)
	}
}

// An otherNodeKey in its context asks a dialer for another node than the last.
type otherNodeKey struct{}

func dialNode(ctx context.Context, url string, config backend.Config, tlsConfig *tls.Config) (*amqp.Connection, error) {
	uri, _ := amqp.ParseURI(url) // parseURLs has checked it
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(time.Duration(max(uri.ConnectionTimeout, 0))*time.Millisecond, retry.CallTimeout))
	defer cancel()
	var connected time.Time
	stopClosing := func() bool { return true }
	properties := amqp.NewConnectionProperties()
	properties.SetClientConnectionName("tarry " + config.Namespace)
	conn, err := amqp.DialConfig(url, amqp.Config{
		// The broker drops a connection within three silent heartbeats.
		Heartbeat:       max(2*time.Second, (config.Lease / 3).Truncate(time.Second)),
		TLSClientConfig: tlsConfig.Clone(),
		Properties:      properties,
		Locale:          "en_US",
		Dial: func(network, address string) (net.Conn, error) {
			socket, err := new(net.Dialer).DialContext(ctx, network, address)
			if err == nil {
				connected = time.Now()
				stopClosing = context.AfterFunc(ctx, func() { _ = socket.Close() }) // ends the handshake
			}
			return socket, err
		},
	})
	if err != nil && ctx.Err() == nil {
		return nil, markRefusal(err, connected) // cancel closes the socket
	}
	if err != nil || !stopClosing() {
		return nil, fmt.Errorf("no handshake with %s: %w", uri.Host, ctx.Err())
	}
	return conn, nil
}
