package kafkawheel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/doctor"
)

// Examine implements doctor.Patient, for every queue of the namespace too.
func (c *cluster) Examine(ctx context.Context, queues []string) (findings []doctor.Finding, err error) {
	versions, err := c.client.ApiVersions(ctx, &kafka.ApiVersionsRequest{})
	if err != nil {
		return nil, describe("ask for versions", err)
	}
	for _, api := range versions.ApiKeys {
		if api.ApiKey == int(protocol.CreateTopics) { // a broker does not tell its release; version 4 came with 2.4
			findings = append(findings, doctor.Version("Kafka with CreateTopics version", fmt.Sprint(api.MaxVersion), "4"))
		}
	}
	registered, err := c.registrations(ctx)
	if err != nil {
		return findings, describe("list queues", err)
	}
	queues = slices.AppendSeq(slices.Clone(queues), maps.Keys(registered))
	for _, queue := range slices.Compact(slices.Sorted(slices.Values(queues))) {
		found, err := c.examineQueue(ctx, queue)
		if findings = append(findings, found...); err != nil {
			return findings, describe("examine the queue "+queue, err)
		}
	}
	return findings, nil
}

func (c *cluster) examineQueue(ctx context.Context, queue string) ([]doctor.Finding, error) {
	name := c.name(tasksTopic, queue)
	c.topics.Delete(name)
	_, tasksErr := c.existingTasks(ctx, queue)
	_, deadErr := c.existing(ctx, c.name(deadTopic, queue))
	switch err := cmp.Or(unlessNotFound(deadErr), tasksErr); { // the dead topic comes with the first worker
	case errors.Is(err, backend.ErrNotFound):
		return []doctor.Finding{{
			Check: "topic", Status: doctor.Unknown, Found: name + " does not exist, so its replicas and settings are not known",
			Fix: "look again once a task or a worker has created it",
		}}, nil
	case errors.Is(err, backend.ErrInvalid):
		return []doctor.Finding{{Check: "topic", Status: doctor.Failure, Found: name + " is refused", Fix: err.Error()}}, nil
	case err != nil:
		return nil, err
	}
	partitions, settings, err := c.locate(ctx, name)
	if err != nil {
		return nil, err
	}
	return []doctor.Finding{
		{Check: "topic", Status: doctor.OK, Found: fmt.Sprintf("%s has cleanup.policy=compact and its %d partitions", name, len(partitions))},
		persistence(name, partitions, settings),
	}, nil
}

func persistence(name string, partitions []kafka.Partition, settings map[string]string) doctor.Finding {
	replicas := len(partitions[0].Replicas)
	for _, p := range partitions {
		replicas = min(replicas, len(p.Replicas))
	}
	inSync, unclean := cmp.Or(settings["min.insync.replicas"], "?"), cmp.Or(settings["unclean.leader.election.enable"], "?")
	finding := doctor.Finding{
		Check: "persistence", Status: doctor.OK,
		Found: fmt.Sprintf("%s has %d replicas, min.insync.replicas=%s, unclean.leader.election.enable=%s", name, replicas, inSync, unclean),
	}
	const fix = "use 3 replicas, 2 in sync, and no unclean elections; Kafka acknowledges before it syncs to disk"
	if replicas < 2 || inSync == "1" || unclean == "true" {
		finding.Status, finding.Fix = doctor.Warning, fix
	} else if inSync == "?" || unclean == "?" {
		finding.Status, finding.Fix = doctor.Unknown, fix
	}
	return finding
}
