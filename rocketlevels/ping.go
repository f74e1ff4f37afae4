package rocketlevels

import (
	"cmp"
	"context"
	"errors"

	"github.com/tarry-go/tarry/rocketlevels/internal/remoting"
)

// Ping implements backend.Pinger. One master must answer too, since a name server goes on
// listing those that have stopped. Any answer will do, so it needs no right.
func (b *rocketBackend) Ping(ctx context.Context) error {
	brokers, err := b.nameServers.brokers(ctx)
	if err != nil || len(brokers) == 0 {
		return describe("ask a name server", cmp.Or(err, errNoBroker))
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan error, len(brokers))
	for _, broker := range brokers {
		go func() { answers <- b.pingMaster(ctx, broker) }()
	}
	for range brokers {
		if err = <-answers; err == nil {
			break
		}
	}
	return describe("ping the brokers", err)
}

func (b *rocketBackend) pingMaster(ctx context.Context, broker remoting.Broker) error {
	mq := messageQueue{remoting.Queue{Topic: b.topic(tasksTopic, "default"), Broker: broker.Name}, broker.Master()}
	conn, err := b.connTo(ctx, mq)
	if err == nil {
		_, _, err = conn.Offset(ctx, b.readersGroup(), mq.Queue)
	}
	if _, answered := errors.AsType[*remoting.Error](err); answered {
		return nil
	}
	return err
}
