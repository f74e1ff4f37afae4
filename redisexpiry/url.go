package redisexpiry

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/retry"
	"github.com/tarry-go/tarry/internal/tlsconf"
)

func init() {
	backend.Register(backend.Driver{
		Schemes: []string{"redis", "rediss"},
		Params:  append([]string{"sweep", "replicas"}, tlsconf.Params...),
		Open:    open,
	})
}

func open(ctx context.Context, src backend.Source) (backend.Backend, error) {
	sweep, sweepErr := src.Params.Duration("sweep")
	replicas, replicasErr := src.Params.Int("replicas")
	if err := errors.Join(sweepErr, replicasErr); err != nil {
		return nil, err
	}
	config, err := Config{Config: src.Config, Sweep: sweep, Replicas: replicas}.resolve()
	if err != nil {
		return nil, err
	}
	stopLogging := routeClientLog(config.Logger)
	defer stopLogging()
	client, err := connect(ctx, src)
	if err != nil {
		return nil, err
	}
	s, err := start(ctx, client, config)
	if err != nil {
		return nil, errors.Join(err, client.Close())
	}
	s.owned = true
	return s, nil
}

func connect(ctx context.Context, src backend.Source) (redis.UniversalClient, error) {
	_, rawQuery, _ := strings.Cut(src.URL, "?")
	query, _ := url.ParseQuery(rawQuery) // go-redis reports what is wrong with it
	switch {
	case query.Has("master_name"):
		return sentinelClient(src)
	case query.Has("addr"):
		return clusterClient(src)
	}
	client, err := singleClient(src)
	if err != nil {
		return nil, err
	}
	clustered, err := retry.Abandonable(ctx, func() (bool, error) { return isClusterNode(ctx, client) })
	switch {
	case err != nil:
		return nil, errors.Join(describe("connect", err), client.Close())
	case !clustered:
		return client, nil
	}
	if err := client.Close(); err != nil {
		return nil, err
	}
	return clusterClient(src)
}

// Maintenance notices are Redis Enterprise's, and other servers log an error
// for each connection that asks for them.
func noMaintenanceNotices() *maintnotifications.Config {
	return &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
}

func singleClient(src backend.Source) (*redis.Client, error) {
	options, err := redis.ParseURL(src.URL)
	if err != nil {
		return nil, urlError(err)
	}
	if err := loadTLS(options.TLSConfig, src.Params); err != nil {
		return nil, err
	}
	options.ContextTimeoutEnabled, options.MaintNotificationsConfig = true, noMaintenanceNotices()
	return redis.NewClient(options), nil
}

func clusterClient(src backend.Source) (redis.UniversalClient, error) {
	options, err := redis.ParseClusterURL(src.URL)
	if err != nil {
		return nil, urlError(err)
	}
	if err := loadTLS(options.TLSConfig, src.Params); err != nil {
		return nil, err
	}
	if options.TLSConfig != nil && options.TLSConfig.ServerName != "" {
		options.Dialer = nodeDialer(options.TLSConfig, cmp.Or(options.DialTimeout, defaultDialTimeout))
	}
	options.ContextTimeoutEnabled, options.MaintNotificationsConfig = true, noMaintenanceNotices()
	return redis.NewClusterClient(options), nil
}

// defaultDialTimeout is go-redis's own. It leaves a subscriber's to the dialer.
const defaultDialTimeout = 5 * time.Second

// nodeDialer accepts a certificate for the address that a node announces, or for
// the seed's name, which is all that some managed Clusters' nodes have.
func nodeDialer(seed *tls.Config, timeout time.Duration) func(ctx context.Context, network, addr string) (net.Conn, error) {
	own := seed.Clone()
	own.ServerName = ""
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		first, second := own, seed
		if _, err := netip.ParseAddrPort(addr); err == nil { // a proxy may route by the name
			first, second = seed, own
		}
		conn, err := (&tls.Dialer{Config: first}).DialContext(ctx, network, addr)
		if _, wrongName := errors.AsType[x509.HostnameError](err); wrongName {
			return (&tls.Dialer{Config: second}).DialContext(ctx, network, addr)
		}
		return conn, err
	}
}

func sentinelClient(src backend.Source) (redis.UniversalClient, error) {
	options, err := redis.ParseFailoverURL(src.URL)
	if err != nil {
		return nil, urlError(err)
	}
	if err := loadTLS(options.TLSConfig, src.Params); err != nil {
		return nil, err
	}
	if options.RouteByLatency || options.RouteRandomly || options.ReplicaOnly {
		return nil, urlError(errors.New("tarry writes, so it cannot be routed to replicas"))
	}
	if options.TLSConfig != nil {
		options.TLSConfig.ServerName = "" // the primary is not the sentinel
	}
	options.ContextTimeoutEnabled = true
	return redis.NewFailoverClient(options), nil
}

func loadTLS(config *tls.Config, params backend.Params) error {
	if config == nil && tlsconf.Given(params) {
		return urlError(errors.New("certificates need the scheme rediss"))
	}
	return tlsconf.Load(config, params)
}

func urlError(err error) error {
	if quoting, ok := errors.AsType[*url.Error](err); ok {
		err = quoting.Err
	}
	return fmt.Errorf("%w URL: %w", backend.ErrInvalid, err)
}
