package rabbitdlx

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/retry"
	"github.com/tarry-go/tarry/internal/tlsconf"
)

func init() {
	backend.Register(backend.Driver{
		Schemes: []string{"amqp", "amqps"},
		Params:  append([]string{"classic", "ack_timeout", "management"}, tlsconf.Params...),
		Open:    open,
	})
}

func open(ctx context.Context, src backend.Source) (backend.Backend, error) {
	classic, classicErr := src.Params.Bool("classic")
	ackTimeout, timeoutErr := src.Params.Duration("ack_timeout")
	uri, tlsConfig, urlErr := parseURL(src)
	if err := errors.Join(classicErr, timeoutErr, urlErr); err != nil {
		return nil, err
	}
	api, err := newManagement(src.Params["management"], uri, tlsConfig)
	if err != nil {
		return nil, err
	}
	b, err := start(ctx, dialer(src, uri, tlsConfig), Config{Config: src.Config, Classic: classic, AckTimeout: ackTimeout})
	if err != nil {
		return nil, err
	}
	b.management = api
	return b, nil
}

// parseURL returns no TLS configuration if the client is to make its own.
func parseURL(src backend.Source) (amqp.URI, *tls.Config, error) {
	uri, err := amqp.ParseURI(src.URL)
	if quoting, ok := errors.AsType[*url.Error](err); ok {
		err = quoting.Err
	}
	switch {
	case err != nil:
		return uri, nil, fmt.Errorf("%w URL: %w", backend.ErrInvalid, err)
	case !tlsconf.Given(src.Params):
		return uri, nil, nil
	case uri.Scheme != "amqps":
		return uri, nil, fmt.Errorf("%w URL: certificates need the scheme amqps", backend.ErrInvalid)
	}
	config := &tls.Config{ServerName: uri.ServerName}
	return uri, config, tlsconf.Load(config, src.Params)
}

func dialer(src backend.Source, uri amqp.URI, tlsConfig *tls.Config) Dialer {
	timeout := retry.CallTimeout
	if uri.ConnectionTimeout > 0 {
		timeout = time.Duration(uri.ConnectionTimeout) * time.Millisecond
	}
	return func(parent context.Context) (*amqp.Connection, error) {
		ctx, cancel := context.WithTimeout(parent, timeout)
		defer cancel()
		release := func() bool { return true }
		properties := amqp.NewConnectionProperties()
		properties.SetClientConnectionName("tarry " + src.Namespace)
		conn, err := amqp.DialConfig(src.URL, amqp.Config{
			// The broker drops a connection within three silent heartbeats.
			Heartbeat:       max(2*time.Second, (src.Lease / 3).Truncate(time.Second)),
			TLSClientConfig: tlsConfig.Clone(),
			Properties:      properties,
			Locale:          "en_US",
			Dial: func(network, address string) (net.Conn, error) {
				socket, err := new(net.Dialer).DialContext(ctx, network, address)
				if err == nil {
					release = context.AfterFunc(ctx, func() { _ = socket.Close() }) // ends the handshake
				}
				return socket, err
			},
		})
		if err != nil && ctx.Err() == nil {
			return nil, err // cancel closes the socket
		}
		if err != nil || !release() {
			return nil, fmt.Errorf("no handshake with %s: %w", uri.Host, ctx.Err())
		}
		return conn, nil
	}
}
