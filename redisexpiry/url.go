package redisexpiry

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"strings"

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
	client, err := connect(ctx, src)
	if err != nil {
		return nil, err
	}
	s, err := start(ctx, client, Config{Config: src.Config, Sweep: sweep, Replicas: replicas})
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
	info, err := retry.Abandonable(ctx, func() (string, error) { return client.Info(ctx, "cluster").Result() })
	switch {
	case err != nil && !isRefusal(err):
		return nil, errors.Join(describe("connect", err), client.Close())
	case !strings.Contains(info, "cluster_enabled:1"):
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

func singleClient(src backend.Source) (redis.UniversalClient, error) {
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
	options.ContextTimeoutEnabled, options.MaintNotificationsConfig = true, noMaintenanceNotices()
	return redis.NewClusterClient(options), nil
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
