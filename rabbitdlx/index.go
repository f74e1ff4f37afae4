package rabbitdlx

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// addToIndex records the name of a queue that is about to be created in NS/index, as
// AMQP cannot list queues. It does nothing if the queue exists already.
func (d *declarer) addToIndex(queue string) {
	if d.passive || d.findQueue(queue) {
		return
	}
	d.queue(d.name("index"), nil)
	d.do(func() error { return d.ch.Confirm(false) })
	d.do(func() error {
		for failures := 1; failures <= maxTries; failures++ {
			entry := amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(queue)}
			if confirm, err := d.ch.PublishWithDeferredConfirm("", d.name("index"), false, false, entry); err != nil || confirm.Wait() {
				return err
			}
			time.Sleep(resendPace.After(failures))
		}
		return errors.New("the broker refuses messages for " + d.name("index"))
	})
}

// readIndex returns the index's entries, and removes the unwanted ones.
func (b *broker) readIndex(ctx context.Context, unwanted ...string) (entries []string, err error) {
	var toRemove []deliveryRef
	err = b.withConnection(ctx, func(conn *amqp.Connection) error {
		r, err := b.newReader(ctx, conn, b.name("index"), func(m amqp.Delivery, ref deliveryRef) {
			entries = append(entries, string(m.Body))
			if slices.Contains(unwanted, string(m.Body)) {
				toRemove = append(toRemove, ref)
			}
		})
		if err != nil || r == nil {
			return err
		}
		if _, err := r.read(math.MaxInt); err != nil {
			return err
		}
		return r.remove(toRemove)
	})
	slices.Sort(entries)
	return slices.Compact(entries), err
}

// listQueues returns the namespace's queues and named delays.
func (b *broker) listQueues(ctx context.Context) (queues, delays []string, err error) {
	entries, err := b.readIndex(ctx)
	return b.namesOf("dead", entries), b.namesOf("delay", entries), err
}

// namesOf returns the last part of each of the index's entries that is of a kind.
func (t topology) namesOf(kind string, entries []string) (names []string) {
	for _, entry := range entries {
		if name, ok := strings.CutPrefix(entry, t.name(kind, "")); ok {
			names = append(names, name)
		}
	}
	return names
}
