package rocketlevels

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/tarry-go/tarry/rocketlevels/internal/remoting"
)

// nextServerAfter is how long a name server has before the next is asked as well.
const nextServerAfter = 200 * time.Millisecond

// nameServers asks the one that answered last, and the others when it does not.
type nameServers struct {
	hosts     *hosts
	addresses []string
	favourite atomic.Int64
}

// route returns none for a topic that does not exist.
func (n *nameServers) route(ctx context.Context, topic string) ([]remoting.Part, error) {
	return ask(ctx, n, func(c *remoting.Conn, ctx context.Context) ([]remoting.Part, error) {
		parts, err := c.Route(ctx, topic)
		if remoting.Is(err, remoting.NoTopic) {
			return nil, nil
		}
		return parts, err
	})
}

func (n *nameServers) topics(ctx context.Context) ([]string, error) {
	return ask(ctx, n, (*remoting.Conn).Topics)
}

func (n *nameServers) brokers(ctx context.Context) ([]remoting.Broker, error) {
	return ask(ctx, n, (*remoting.Conn).Brokers)
}

// ask returns the first answer that is not empty. A name server that has just
// started knows nothing, so an empty one stands only once the others have had their turn.
func ask[T any](ctx context.Context, n *nameServers, question func(*remoting.Conn, context.Context) ([]T, error)) ([]T, error) {
	type answer struct {
		server int
		list   []T
		err    error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var (
		count, first = len(n.addresses), int(n.favourite.Load())
		answers      = make(chan answer, count)
		errs         []error
		answered     bool
	)
	for asked, heard := 0, 0; heard < count; {
		patience := nextServerAfter
		if asked < count {
			a := answer{server: (first + asked) % count}
			if asked++; n.hosts.isSilent(n.addresses[a.server]) {
				patience = 0
			}
			go func() {
				var conn *remoting.Conn
				if conn, a.err = n.hosts.conn(ctx, n.addresses[a.server]); a.err == nil {
					a.list, a.err = question(conn, ctx)
				}
				answers <- a
			}()
		}
		select {
		case a := <-answers:
			if heard++; a.err == nil && len(a.list) > 0 {
				n.favourite.Store(int64(a.server))
				return a.list, nil
			}
			errs, answered = append(errs, a.err), answered || a.err == nil
		case <-time.After(patience):
			if asked == count && answered {
				return nil, nil
			}
		}
	}
	if answered {
		return nil, nil
	}
	return nil, errors.Join(errs...)
}
