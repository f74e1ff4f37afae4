package remoting

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
)

// A Broker is a master and its replicas, as a name server knows them.
type Broker struct {
	Name      string         `json:"brokerName"`
	Cluster   string         `json:"cluster"`
	Addresses map[int]string `json:"brokerAddrs"`
}

// Master is the master's address, or "" while it is away.
func (b Broker) Master() string { return b.Addresses[0] }

// A BrokerRoute is one broker's entry in a topic's route: its addresses, and how many
// of the topic's message queues it has.
type BrokerRoute struct {
	Broker
	// Readable and Writable count the queues that are open for each use.
	Readable, Writable int
}

// What a route may have. Callers keep something for each broker and each queue.
const maxBrokers, maxQueues = 1 << 10, 1 << 16

// Route asks a name server which brokers have a topic, and sorts them by name.
func (c *Conn) Route(ctx context.Context, topic string) ([]BrokerRoute, error) {
	const mayWrite, mayRead = 2, 4
	var answer struct {
		Brokers []Broker `json:"brokerDatas"`
		Queues  []struct {
			Broker     string `json:"brokerName"`
			Permission int    `json:"perm"`
			Read       uint16 `json:"readQueueNums"`
			Write      uint16 `json:"writeQueueNums"`
		} `json:"queueDatas"`
	}
	if err := c.callJSON(ctx, getRoute, fields{"topic": topic}, &answer); err != nil {
		return nil, err
	}
	if max(len(answer.Brokers), len(answer.Queues)) > maxBrokers {
		return nil, fmt.Errorf("%w: %s has over %d brokers", errMalformed, topic, maxBrokers)
	}
	route, queues := make([]BrokerRoute, len(answer.Queues)), 0
	for i, q := range answer.Queues {
		queues += int(max(q.Read, q.Write))
		if queues > maxQueues {
			return nil, fmt.Errorf("%w: %s has over %d queues", errMalformed, topic, maxQueues)
		}
		route[i].Name = q.Broker
		if j := slices.IndexFunc(answer.Brokers, func(b Broker) bool { return b.Name == q.Broker }); j >= 0 {
			route[i].Broker = answer.Brokers[j]
		}
		if q.Permission&mayRead != 0 {
			route[i].Readable = int(q.Read)
		}
		if q.Permission&mayWrite != 0 {
			route[i].Writable = int(q.Write)
		}
	}
	slices.SortFunc(route, func(a, b BrokerRoute) int { return cmp.Compare(a.Name, b.Name) })
	return route, nil
}

// Brokers asks a name server for all that it knows, and sorts them by name.
func (c *Conn) Brokers(ctx context.Context) ([]Broker, error) {
	var clusters struct {
		Brokers map[string]Broker `json:"brokerAddrTable"`
	}
	err := c.callJSON(ctx, getClusters, fields{}, &clusters)
	return slices.SortedFunc(maps.Values(clusters.Brokers), func(a, b Broker) int { return cmp.Compare(a.Name, b.Name) }), err
}

// Topics asks a name server for all that it knows.
func (c *Conn) Topics(ctx context.Context) ([]string, error) {
	var list struct {
		Topics []string `json:"topicList"`
	}
	err := c.callJSON(ctx, listTopics, fields{}, &list)
	return list.Topics, err
}

// DeleteRoute has a name server forget a topic.
func (c *Conn) DeleteRoute(ctx context.Context, topic string) error {
	_, err := c.call(ctx, deleteTopicRoute, fields{"topic": topic}, nil)
	return err
}

// The servers' JSON has numbers as keys, with no quotes.
var bareKey = regexp.MustCompile(`([{,])(\d+):`)

func (c *Conn) callJSON(ctx context.Context, code Code, header fields, result any) error {
	answer, err := c.call(ctx, code, header, nil)
	if err != nil {
		return err
	}
	return answer.decodeJSON(result)
}

func (f frame) decodeJSON(result any) error {
	if !json.Valid(f.body) {
		f.body = bareKey.ReplaceAll(f.body, []byte(`$1"$2":`))
	}
	if err := json.Unmarshal(f.body, result); err != nil {
		return fmt.Errorf("%w: %w", errMalformed, err)
	}
	return nil
}
