package rocketlevels

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/names"
	"github.com/tarry-go/tarry/rocketlevels/internal/remoting"
)

// queueProperty has a queue's name, on the messages of a topic whose own name does not.
const queueProperty = "TARRY_QUEUE"

func fitQueue(queue string) string { return names.Fit(queue, "_-", names.MaxLen) }

func (b *rocketBackend) withQueueName(topic string, messages []remoting.Message) []remoting.Message {
	known, _ := b.queueNames.Load(topic)
	queue, changed := known.(string)
	if !changed {
		return messages
	}
	named := make([]remoting.Message, len(messages))
	for i, m := range messages {
		named[i] = remoting.Message{Properties: map[string]string{queueProperty: queue}, Body: m.Body}
		maps.Copy(named[i].Properties, m.Properties)
	}
	return named
}

// Queues implements backend.Counter.
func (b *rocketBackend) Queues(ctx context.Context) (queues []string, err error) {
	topics, err := b.nameServers.topics(ctx)
	if err == nil && len(topics) == 0 {
		err = errNoBroker
	}
	errs := []error{err}
	for _, topic := range topics {
		queue, ours := strings.CutPrefix(topic, b.prefix+tasksTopic+"-")
		if ours && fitQueue(queue) != queue {
			queue, err = b.readQueueName(ctx, queue)
			errs = append(errs, err)
		}
		if ours && queue != "" {
			queues = append(queues, queue)
		}
	}
	return queues, describe("list queues", errors.Join(errs...))
}

// readQueueName looks at the last messages of a queue's topics. It returns "" and no error if
// the broker has deleted them all.
func (b *rocketBackend) readQueueName(ctx context.Context, fitted string) (queue string, err error) {
	used := false
	for _, kind := range []string{deadTopic, tasksTopic} {
		topic := b.prefix + kind + "-" + fitted
		route, err := b.nameServers.route(ctx, topic)
		if err != nil {
			return "", err
		}
		for _, mq := range readable(topic, route) {
			messages, err := b.lastMessages(ctx, mq)
			if err != nil {
				return "", b.explainRefusal(b.readersGroup(), err)
			}
			for _, m := range messages {
				if queue := m.Properties[queueProperty]; queue != "" && fitQueue(queue) == fitted {
					return queue, nil
				}
				used = true
			}
		}
	}
	if !used {
		return "", nil
	}
	return "", fmt.Errorf("%w: the first release did not record which queue the topic %s%s-%s is for; name the queue, or start a worker of this release on it",
		backend.ErrUnsupported, b.prefix, tasksTopic, fitted)
}

func (b *rocketBackend) lastMessages(ctx context.Context, mq messageQueue) (messages []remoting.Stored, err error) {
	bounds, err := b.peek(ctx, b.readersGroup(), mq, 0)
	if err != nil {
		return nil, err
	}
	conn, err := b.connTo(ctx, mq)
	if err != nil {
		return nil, err
	}
	pull := remoting.Pull{Group: b.readersGroup(), Queue: mq.Queue, Offset: max(bounds.First, bounds.End-pullLimit)}
	_, err = scan(ctx, conn, pull, bounds.End, func(m remoting.Stored) bool {
		m.Body = nil
		messages = append(messages, m)
		return true
	})
	return messages, err
}
