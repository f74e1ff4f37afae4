package redisexpiry

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tarry-go/tarry/internal/retry"
)

// quietLimit is how long a subscriber hears nothing before it pings.
const quietLimit = 5 * time.Second

// listen nudges the consumer at each event of its alarm key, until ctx ends or
// a fault stops it. Events stay on the key's own node, and flags are lost when
// that restarts, so each call finds the node and sets them anew.
func (c *consumer) listen(ctx context.Context) error {
	key := c.store.key(c.queue, "alarm")
	node, err := retry.Abandonable(ctx, func() (*redis.Client, error) { return c.prepareNode(ctx, key) })
	if err != nil {
		return err
	}
	subscription := node.Subscribe(ctx, fmt.Sprintf("__keyspace@%d__:%s", node.Options().DB, key), key)
	defer subscription.Close()
	defer context.AfterFunc(ctx, func() { _ = subscription.Close() })() // nothing else ends a read

	for pinged := false; ; {
		received, err := subscription.ReceiveTimeout(ctx, quietLimit)
		quiet := errors.Is(err, os.ErrDeadlineExceeded)
		if quiet && !pinged {
			err = c.checkSubscription(ctx, subscription, node, key)
		}
		if pinged = quiet; err != nil {
			return err
		}
		switch event := received.(type) {
		case *redis.Subscription:
			c.alarm.Nudge() // for what was stored while nothing listened
		case *redis.Message:
			if event.Payload == "set" || event.Payload == "expired" {
				c.alarm.Nudge()
			}
		}
	}
}

func (c *consumer) prepareNode(ctx context.Context, key string) (*redis.Client, error) {
	node, err := c.store.primaryOf(ctx, key)
	if err != nil {
		return nil, err
	}
	err = enableEvents(ctx, node)
	if c.deaf.Store(err != nil); !isRefusal(err) {
		return node, err
	}
	c.store.warnOfDeaf.Do(func() {
		c.store.config.Logger.Warn("tarry: the server refuses CONFIG, so keyspace events may be off; PUBLISH wakes the workers instead", "error", err)
	})
	return node, nil
}

func (c *consumer) checkSubscription(ctx context.Context, subscription *redis.PubSub, node *redis.Client, key string) error {
	primary, err := c.store.primaryOf(ctx, key)
	if err != nil {
		return err
	}
	if primary != node {
		return errors.New("the queue has moved to another node")
	}
	return subscription.Ping(ctx)
}
