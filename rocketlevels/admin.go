package rocketlevels

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/rocketlevels/internal/remoting"
)

// Find implements doctor.Finder.
func (b *rocketBackend) Find(ctx context.Context, queue string) error {
	if queue == "" {
		return b.findTopic(ctx, b.prefix+tasksTopic+"-*", b.inNamespace)
	}
	return b.findTopic(ctx, b.topic(tasksTopic, queue), b.inQueue(queue))
}

// findTopic answers ErrNotFound, with name, only if the name server knows of other
// topics and none that matches.
func (b *rocketBackend) findTopic(ctx context.Context, name string, matches func(topic string) bool) error {
	all, err := b.nameServers.topics(ctx)
	switch {
	case err != nil:
		return describe("list topics", err)
	case len(all) == 0:
		return describe("list topics", errNoBroker)
	case !slices.ContainsFunc(all, matches):
		return fmt.Errorf("%w: the name server has no topic %s", backend.ErrNotFound, name)
	}
	return nil
}

// RemoveQueue implements doctor.QueueRemover.
func (b *rocketBackend) RemoveQueue(ctx context.Context, queue string) error {
	return b.remove(ctx, b.inQueue(queue))
}

// Drop implements backend.Dropper.
func (b *rocketBackend) Drop(ctx context.Context) error {
	return b.remove(ctx, b.inNamespace, b.readersGroup())
}

// remove deletes the topics that match, the groups that read them, and more groups.
func (b *rocketBackend) remove(ctx context.Context, matches func(topic string) bool, groups ...string) error {
	topics, err := b.nameServers.topics(ctx)
	if err != nil {
		return describe("list topics", err)
	}
	topics = slices.DeleteFunc(topics, func(topic string) bool { return !matches(topic) })
	if len(topics) == 0 {
		return nil
	}
	for _, topic := range topics {
		if queue, ok := strings.CutPrefix(topic, b.prefix+tasksTopic); ok {
			groups = append(groups, b.prefix+workersGroup+queue)
		}
	}
	brokers, err := b.nameServers.brokers(ctx)
	errs := []error{err}
	for _, broker := range brokers {
		if address := broker.Master(); address != "" {
			errs = append(errs, b.deleteEach(ctx, address, topics, (*remoting.Conn).DeleteTopic), b.deleteEach(ctx, address, groups, (*remoting.Conn).DeleteGroup))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return describe("delete topics and groups", err)
	}
	for _, address := range b.config.NameServers {
		errs = append(errs, b.deleteEach(ctx, address, topics, (*remoting.Conn).DeleteRoute))
	}
	for _, topic := range topics {
		b.forgetRoute(topic)
	}
	return describe("delete routes", errors.Join(errs...))
}

func (b *rocketBackend) deleteEach(ctx context.Context, address string, names []string, deleteOne func(*remoting.Conn, context.Context, string) error) error {
	conn, err := b.hosts.conn(ctx, address)
	for i := 0; err == nil && i < len(names); i++ {
		err = deleteOne(conn, ctx, names[i])
	}
	return err
}

func (b *rocketBackend) inNamespace(topic string) bool {
	topic = strings.TrimPrefix(topic, retryPrefix)
	return topic == b.readersGroup() || slices.ContainsFunc([]string{tasksTopic, deadTopic, journalTopic, workersGroup}, func(kind string) bool {
		return strings.HasPrefix(topic, b.prefix+kind+"-")
	})
}

func (b *rocketBackend) inQueue(queue string) func(topic string) bool {
	topics := []string{b.topic(tasksTopic, queue), b.topic(deadTopic, queue), b.topic(journalTopic, queue), retryPrefix + b.topic(workersGroup, queue)}
	return func(topic string) bool { return slices.Contains(topics, topic) }
}

func (b *rocketBackend) createTopicCommand(topic string) string {
	if strings.HasPrefix(topic, b.prefix+journalTopic+"-") {
		return fmt.Sprintf("mqadmin updateTopic -n %s -b MASTER -t %s -r 1 -w 1", b.config.NameServers[0], topic)
	}
	return fmt.Sprintf("mqadmin updateTopic -n %s -c CLUSTER -t %s", b.config.NameServers[0], topic)
}

func (b *rocketBackend) createGroupCommand(group string) string {
	return fmt.Sprintf("mqadmin updateSubGroup -n %s -c CLUSTER -g %s", b.config.NameServers[0], group)
}
