package rocketlevels

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/tarry-go/tarry/backend/doctor"
	"github.com/tarry-go/tarry/rocketlevels/internal/remoting"
)

const leastVersion = "5.3.3"

// Examine implements doctor.Examiner.
func (b *rocketBackend) Examine(ctx context.Context, queues []string) ([]doctor.Finding, error) {
	brokers, err := b.nameServers.brokers(ctx)
	if err != nil {
		return nil, describe("list brokers", err)
	}
	known, err := b.nameServers.topics(ctx)
	if err != nil {
		return nil, describe("list topics", err)
	}
	findings := []doctor.Finding{doctor.Check("brokers", fmt.Sprintf("the name server knows %d", len(brokers)), len(brokers) > 0,
		doctor.Failure, "start a broker with namesrvAddr="+b.config.NameServers[0])}
	groups, clusters := []string{b.readersGroup()}, map[string]bool{}
	for _, queue := range queues {
		groups = append(groups, b.topic(workersGroup, queue))
		if b.config.Journal {
			topic := b.topic(journalTopic, queue)
			route, err := b.nameServers.route(ctx, topic)
			if err != nil {
				return findings, describe("find "+topic, err)
			}
			findings = append(findings, b.examineJournal(topic, route, known))
		}
		for _, topic := range []string{b.topic(tasksTopic, queue), b.topic(deadTopic, queue)} {
			route, err := b.nameServers.route(ctx, topic)
			if err != nil {
				return findings, describe("find "+topic, err)
			}
			for _, brokerRoute := range route {
				clusters[brokerRoute.Cluster] = true
			}
			findings = append(findings, b.examineTopic(topic, route, brokers, known))
		}
	}
	for _, broker := range brokers {
		if len(clusters) == 0 || clusters[broker.Cluster] { // name servers can be shared
			findings = append(findings, b.examineBroker(ctx, broker, groups)...)
		}
	}
	return findings, ctx.Err()
}

func (b *rocketBackend) examineTopic(topic string, route []remoting.BrokerRoute, brokers []remoting.Broker, known []string) doctor.Finding {
	create := b.createTopicCommand(topic)
	switch {
	case isTopicMissing(known, topic):
		return doctor.Finding{Check: "topic", Status: doctor.Failure, Found: topic + " does not exist", Fix: create}
	case len(route) == 0:
		return doctor.Finding{
			Check: "topic", Status: doctor.Unknown, Found: "the name server does not know " + topic,
			Fix: "look again once a worker has started, or run: " + create,
		}
	}
	for _, broker := range brokers {
		if broker.Cluster == route[0].Cluster && !slices.ContainsFunc(route, func(r remoting.BrokerRoute) bool { return r.Name == broker.Name }) {
			return doctor.Finding{Check: "topic", Status: doctor.Warning, Found: topic + " is not on " + broker.Name, Fix: create}
		}
	}
	return doctor.Finding{Check: "topic", Status: doctor.OK, Found: topic}
}

// examineJournal wants the topic on one broker. On several, the journal would move to the next
// whenever the name server forgot the first.
func (b *rocketBackend) examineJournal(topic string, route []remoting.BrokerRoute, known []string) doctor.Finding {
	if len(route) == 0 {
		return b.examineTopic(topic, nil, nil, known)
	}
	return doctor.Check("journal", fmt.Sprintf("%s is read on %s, and %d brokers have it", topic, route[0].Name, len(route)), len(route) == 1,
		doctor.Warning, "keep it on "+route[0].Name+" alone, or cancels are missed while that is down")
}

func (b *rocketBackend) examineBroker(ctx context.Context, broker remoting.Broker, groups []string) (findings []doctor.Finding) {
	conn, err := b.connTo(ctx, messageQueue{remoting.Queue{Broker: broker.Name}, broker.Master()})
	if err != nil {
		return []doctor.Finding{{Check: "brokers", Status: doctor.Warning, Found: err.Error(), Fix: "start the master of " + broker.Name + "; its tasks wait for it"}}
	}
	if version, err := conn.Version(ctx); err == nil {
		findings = append(findings, doctor.Version("RocketMQ", version, leastVersion))
	} else {
		findings = append(findings, doctor.Finding{Check: "version", Status: doctor.Unknown, Found: err.Error(), Fix: "see that mqadmin clusterList shows " + leastVersion + " or later"})
	}
	settings, err := conn.Settings(ctx, "flushDiskType", "cleanFileForciblyEnable", "fileReservedTime", "messageDelayLevel", "timerWheelEnable",
		"brokerRole", "inSyncReplicas", "autoCreateSubscriptionGroup")
	if err != nil {
		return append(findings, doctor.Finding{Check: "settings", Status: doctor.Unknown, Found: err.Error(), Fix: "compare mqadmin getBrokerConfig with the backend's page"})
	}
	findings = append(findings, b.examineSettings(broker, settings)...)
	if settings["autoCreateSubscriptionGroup"] != "false" {
		return findings // and to ask for a group would create it
	}
	for _, group := range groups {
		f := doctor.Finding{Check: "group", Status: doctor.OK, Found: group + " on " + broker.Name, WorkersOnly: true}
		if exists, err := conn.RequestGroup(ctx, group); err != nil {
			f.Status, f.Found, f.Fix = doctor.Unknown, err.Error(), "see that it exists, or run: "+b.createGroupCommand(group)
		} else if !exists {
			f.Status, f.Found, f.Fix = doctor.Failure, group+" is not on "+broker.Name, b.createGroupCommand(group)
		}
		findings = append(findings, f)
	}
	return findings
}

func (b *rocketBackend) examineSettings(broker remoting.Broker, settings map[string]string) []doctor.Finding {
	check := func(check, name string, good bool, otherwise doctor.Status, fix string) doctor.Finding {
		return doctor.Check(check, fmt.Sprintf("%s has %s=%s", broker.Name, name, settings[name]), good, otherwise, fix)
	}
	want := func(topic, name, value string, otherwise doctor.Status, without string) doctor.Finding {
		return check(topic, name, settings[name] == value, otherwise, fmt.Sprintf("set %s=%s, or %s", name, value, without))
	}
	number := func(name string) int {
		n, _ := strconv.Atoi(settings[name]) // nothing counts as zero
		return n
	}
	hours := number("fileReservedTime")
	findings := []doctor.Finding{
		want("persistence", "flushDiskType", "SYNC_FLUSH", doctor.Warning, "a power cut loses the last half second"),
		want("persistence", "cleanFileForciblyEnable", "false", doctor.Warning, "a disk that is 85% full loses waiting tasks"),
		check("retention", "fileReservedTime", time.Duration(hours)*time.Hour >= b.config.Retention, doctor.Failure,
			fmt.Sprintf("put retention=%dh in the URL, or keep messages for %v", hours, b.config.Retention)),
	}
	if b.config.Timers {
		findings = append(findings, want("delays", "timerWheelEnable", "true", doctor.Failure, "leave timers out of the URL"))
	} else {
		levels, _ := parseLevels(settings["messageDelayLevel"]) // what is malformed differs
		findings = append(findings, check("delays", "messageDelayLevel", slices.Equal(levels, b.config.Levels), doctor.Warning, "give the URL's levels the same table, or tasks can be late"))
	}
	if len(broker.Addresses) > 1 {
		const alone = "the master acknowledges tasks that no replica has"
		findings = append(findings,
			want("replication", "brokerRole", "SYNC_MASTER", doctor.Warning, alone),
			check("replication", "inSyncReplicas", number("inSyncReplicas") >= 2, doctor.Warning, "set totalReplicas and inSyncReplicas to 2 or more, or "+alone))
	}
	return findings
}
