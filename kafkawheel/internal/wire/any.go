package wire

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/apiversions"
)

const (
	// headStart is how long one host has to answer before the next is asked too.
	headStart = 100 * time.Millisecond
	// grudge is how long a host that has failed, or lagged, is asked last.
	grudge = 30 * time.Second
)

func (c *Client) toCluster(ctx context.Context, request protocol.Message) (protocol.Message, error) {
	switch request.ApiKey() {
	case protocol.ApiVersions, protocol.Metadata, protocol.FindCoordinator, protocol.DescribeConfigs:
		return askAny(ctx, c, "", func(ctx context.Context, address string) (protocol.Message, error) {
			return c.send(ctx, address, request)
		})
	}
	// A change is sent once. With KRaft any broker passes it on, and with
	// ZooKeeper any but the controller refuses it.
	c.mu.Lock()
	controller := c.controller
	c.mu.Unlock()
	address, err := askAny(ctx, c, controller, func(ctx context.Context, address string) (string, error) {
		_, err := c.send(ctx, address, &apiversions.Request{})
		return address, err
	})
	if err != nil {
		return nil, err
	}
	return c.send(ctx, address, request)
}

// askAny asks one host after another, without waiting long for any, and returns the
// first answer. That a topic is unknown counts only if no host soon says otherwise,
// since a broker can be behind the others.
func askAny[T any](ctx context.Context, c *Client, first string, ask func(ctx context.Context, address string) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, quickCall)
	defer cancel()
	type result struct {
		address string
		answer  T
		err     error
	}
	unasked := c.candidates(first)
	results := make(chan result, len(unasked))
	var waiting []string
	var last result // with the most telling error
	for len(unasked)+len(waiting) > 0 {
		var next <-chan time.Time
		if len(unasked) > 0 {
			address := unasked[0]
			unasked, waiting, next = unasked[1:], append(waiting, address), time.After(headStart)
			go func() {
				answer, err := ask(ctx, address)
				results <- result{address, answer, err}
			}()
		} else if errors.Is(last.err, ErrNoTopic) {
			next = time.After(headStart)
		}
		select {
		case r := <-results:
			i := slices.Index(waiting, r.address)
			if _, refused := errors.AsType[kafka.Error](r.err); r.err == nil || refused {
				c.shun(waiting[:i])
				return r.answer, r.err
			}
			if waiting = slices.Delete(waiting, i, i+1); !errors.Is(last.err, ErrNoTopic) {
				last = r
			}
		case <-next:
			if len(unasked) == 0 && errors.Is(last.err, ErrNoTopic) {
				c.shun(waiting)
				waiting = nil
			}
		}
	}
	return last.answer, last.err
}

// candidates shuffles the hosts, so that one whose news is old is not always believed.
func (c *Client) candidates(first string) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(c.brokers, c.config.Seeds))))
	rand.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	rank := func(address string) int {
		switch h := c.hostAt(address); {
		case time.Since(h.failedAt) < grudge:
			return 3
		case address == first:
			return 0
		case len(h.idle) > 0:
			return 1
		}
		return 2
	}
	slices.SortStableFunc(all, func(a, b string) int { return cmp.Compare(rank(a), rank(b)) })
	return all
}

func (c *Client) shun(addresses []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, address := range addresses {
		c.hostAt(address).failedAt = time.Now()
	}
}
