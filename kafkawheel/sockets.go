package kafkawheel

import (
	"context"
	"net"
	"sync"
)

// sockets lets Close end every connection. The client closes only idle ones.
type sockets struct {
	mu     sync.Mutex
	open   map[*socket]struct{}
	closed bool
}

type socket struct {
	net.Conn
	owner *sockets
}

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

func (s *sockets) dialer(dial dialFunc) dialFunc {
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	s.open = map[*socket]struct{}{}
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.closed {
			_ = conn.Close() // it was never used
			return nil, net.ErrClosed
		}
		tracked := &socket{Conn: conn, owner: s}
		s.open[tracked] = struct{}{}
		return tracked, nil
	}
}

func (c *socket) Close() error {
	c.owner.mu.Lock()
	defer c.owner.mu.Unlock()
	delete(c.owner.open, c)
	return c.Conn.Close()
}

func (s *sockets) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for c := range s.open {
		_ = c.Conn.Close() // whoever uses it gets the error
	}
}
