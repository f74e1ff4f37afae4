package rocketlevels

import (
	"context"
	"fmt"
	"slices"

	"github.com/tarry-go/tarry/internal/doctor"
)

// Examine implements doctor.Patient. The client cannot read a broker's settings,
// so for those it says what to look for.
func (b *broker) Examine(ctx context.Context, queues []string) ([]doctor.Finding, error) {
	const unreadable = "the client cannot ask"
	server := b.config.NameServers[0]
	findings := []doctor.Finding{
		{Check: "version", Status: doctor.Unknown, Found: unreadable, Fix: "see that mqadmin clusterList -n " + server + " shows 5.3.3 or later"},
		{Check: "persistence", Status: doctor.Unknown, Found: unreadable, Fix: fmt.Sprintf(
			"see that mqadmin getBrokerConfig shows flushDiskType=SYNC_FLUSH, cleanFileForciblyEnable=false, fileReservedTime=%.0f or more, and the levels %v",
			b.config.Retention.Hours(), b.config.Levels)},
	}
	all, err := b.admin.FetchAllTopicList(ctx)
	if err != nil {
		return findings, describe("list topics", err)
	}
	findings = append(findings, doctor.Check("brokers", fmt.Sprintf("the name server knows %d topics", len(all.TopicList)), len(all.TopicList) > 0,
		doctor.Failure, "start a broker with namesrvAddr="+server))
	for _, queue := range queues {
		for _, topic := range []string{b.topic(tasksTopic, queue), b.topic(deadTopic, queue)} {
			findings = append(findings, b.examineTopic(all.TopicList, topic))
		}
	}
	return findings, nil
}

func (b *broker) examineTopic(known []string, topic string) doctor.Finding {
	switch {
	case slices.Contains(known, topic):
		return doctor.Finding{Check: "topic", Status: doctor.OK, Found: topic}
	case lacks(known, topic):
		return doctor.Finding{Check: "topic", Status: doctor.Failure, Found: topic + " does not exist", Fix: b.createCommand(topic)}
	}
	return doctor.Finding{
		Check: "topic", Status: doctor.Unknown, Found: "the name server does not know " + topic,
		Fix: "look again once a worker has started, or run: " + b.createCommand(topic),
	}
}

func (b *broker) createCommand(topic string) string {
	return fmt.Sprintf("mqadmin updateTopic -n %s -c CLUSTER -t %s", b.config.NameServers[0], topic)
}
