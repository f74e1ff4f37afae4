package redisexpiry

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tarry-go/tarry/internal/retry"
)

// promptly calls f with shared, which leads to node, or with a spare client if
// node's pool is full: handlers and callers may hold it for longer than a lease.
func (s *store) promptly(ctx context.Context, shared redis.Cmdable, node *redis.Client, f func(context.Context, redis.Cmdable) error) error {
	if !isFull(node) {
		err := whileNotFull(ctx, node, func(ctx context.Context) error { return f(ctx, shared) })
		unsent := errors.Is(err, context.Canceled) || errors.Is(err, redis.ErrPoolTimeout) || errors.Is(err, redis.ErrPoolExhausted)
		if !unsent || ctx.Err() != nil {
			return err
		}
	}
	spare, err := s.spares.get(node, node.Options().Addr)
	if err != nil {
		return err
	}
	return f(ctx, spare)
}

// whileNotFull cancels f if the pool fills before it returns. That ends a wait
// for a connection, while go-redis still reads the answer to what it has sent.
func whileNotFull(ctx context.Context, node *redis.Client, f func(context.Context) error) error {
	const period = 10 * time.Millisecond
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watch := time.AfterFunc(period, func() {
		defer cancel()
		for !isFull(node) {
			if retry.Sleep(ctx, period) != nil {
				return
			}
		}
	})
	defer watch.Stop()
	return f(ctx)
}

func isFull(node *redis.Client) bool {
	stats := node.PoolStats()
	return int(stats.TotalConns)-int(stats.IdleConns) >= node.Options().PoolSize
}

// pooled counts a client's connections, apart from subscribers'.
func pooled(client redis.UniversalClient) int {
	stats := client.PoolStats()
	if stats.PipelineStats != nil {
		return int(stats.TotalConns + stats.PipelineStats.TotalConns)
	}
	return int(stats.TotalConns)
}

// spares are clients that only the backend uses, one for each address, made when
// they are first needed. They resend nothing and follow no redirect.
type spares struct {
	mu      sync.Mutex
	clients map[string]*redis.Client
	closed  bool
}

// get returns the client for an address, which connects as model does.
func (s *spares) get(model *redis.Client, addr string) (*redis.Client, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, redis.ErrClosed
	}
	if s.clients == nil {
		s.clients = map[string]*redis.Client{}
	}
	if s.clients[addr] == nil {
		s.clients[addr] = newSpare(model, addr)
	}
	return s.clients[addr], nil
}

func newSpare(model *redis.Client, addr string) *redis.Client {
	from := model.Options()
	options := &redis.Options{
		Network: from.Network, Addr: addr, Dialer: from.Dialer, DialTimeout: from.DialTimeout, OnConnect: from.OnConnect,
		Protocol: from.Protocol, DB: from.DB, ClientName: from.ClientName,

		Username: from.Username, Password: from.Password, AuthEmptyPassword: from.AuthEmptyPassword,
		CredentialsProvider: from.CredentialsProvider, CredentialsProviderContext: from.CredentialsProviderContext,
		StreamingCredentialsProvider: from.StreamingCredentialsProvider,

		ReadTimeout: retry.CallTimeout, ContextTimeoutEnabled: true, MaxRetries: -1, ConnMaxIdleTime: time.Minute,
		PipelinePoolSize: -1, DisableIdentity: true, MaintNotificationsConfig: noMaintenanceNotices(),
	}
	if isBehindSentinel(model) {
		// Only the model hears of a failover, but each dial asks the Sentinels.
		options.ConnMaxLifetime = time.Second
	}
	return redis.NewClient(options)
}

func (s *spares) pooled() (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, client := range s.clients {
		n += pooled(client)
	}
	return n
}

func (s *spares) close() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, client := range s.clients {
		err = errors.Join(err, client.Close())
	}
	s.clients, s.closed = nil, true
	return err
}
