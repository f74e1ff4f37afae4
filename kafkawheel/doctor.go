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
	if partitions, _ := c.lookUp(ctx, c.registryName()); len(partitions) > 0 {
		registered, err := c.readTable(ctx, topic{name: c.registryName()})
		if err != nil {
			return findings, describe("list queues", err)
		}
		queues = slices.AppendSeq(slices.Clone(queues), maps.Keys(registered))
	}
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
	partitions, err := c.lookUp(ctx, name)
	if err != nil || len(partitions) == 0 {
		return nil, err // it will be created when it is needed
	}
	c.topics.Delete(name)
	_, tasksErr := c.tasksOf(ctx, queue)
	_, deadErr := c.deadOf(ctx, queue)
	if err := cmp.Or(tasksErr, deadErr); errors.Is(err, backend.ErrInvalid) {
		return []doctor.Finding{{Check: "topic", Status: doctor.Failure, Found: name + " is refused", Fix: err.Error()}}, nil
	} else if err != nil {
		return nil, err
	}
	settings, err := c.settingsOf(ctx, name)
	replicas, inSync, unclean := len(partitions[0].Replicas), settings["min.insync.replicas"], settings["unclean.leader.election.enable"]
	return []doctor.Finding{
		{Check: "topic", Status: doctor.OK, Found: fmt.Sprintf("%s has cleanup.policy=compact and its %d partitions", name, len(partitions))},
		doctor.Check("persistence", fmt.Sprintf("%s has %d replicas, min.insync.replicas=%s, unclean.leader.election.enable=%s", name, replicas, inSync, unclean),
			replicas > 1 && inSync != "1" && unclean != "true", doctor.Warning,
			"use 3 replicas, 2 in sync, and no unclean elections; Kafka acknowledges before it syncs to disk"),
	}, err
}
