package wire

import (
	"encoding/base64"
	"encoding/binary"

	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/metadata"
)

// metadataWithIDs is the version of Metadata, from Kafka 2.8, that first gives each
// topic an ID. kafka-go stops short of it, so it is written out here.
const metadataWithIDs = 10

// A description is the metadata of one topic.
type description struct {
	*metadata.Response
	topicID string // "" if the broker has none
}

func (c *conn) describe(clientID, topic string) (description, error) {
	if !c.hasTopicIDs {
		answer, err := as[*metadata.Response](c.RoundTrip(&metadata.Request{TopicNames: []string{topic}}))
		return description{Response: answer}, err
	}
	if _, err := c.Write(metadataRequest(clientID, topic)); err != nil {
		return description{}, err
	}
	answer, err := c.readAnswer()
	if err != nil {
		return description{}, err
	}
	return parseMetadata(answer)
}

func metadataRequest(clientID, topic string) []byte {
	const noTags, no = 0, 0
	b := binary.BigEndian.AppendUint16(nil, uint16(protocol.Metadata))
	b = binary.BigEndian.AppendUint16(b, metadataWithIDs)
	b = binary.BigEndian.AppendUint32(b, 0) // the correlation ID, which one request at a time does not need
	b = append(binary.BigEndian.AppendUint16(b, uint16(len(clientID))), clientID...)
	b = append(b, noTags, 1+1)         // one topic; every length is stored plus one
	b = append(b, make([]byte, 16)...) // whose ID is not known
	b = append(binary.AppendUvarint(b, uint64(len(topic)+1)), topic...)
	b = append(b, noTags, no, no, no, noTags) // no creation, and neither list of rights
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(b))), b...)
}

func parseMetadata(data []byte) (description, error) {
	r, d := &reader{rest: data}, description{Response: &metadata.Response{}}
	r.int32() // the correlation ID
	r.tags()
	d.ThrottleTimeMs = r.int32()
	d.Brokers = list(r, func() metadata.ResponseBroker {
		defer r.tags()
		return metadata.ResponseBroker{NodeID: r.int32(), Host: r.string(), Port: r.int32(), Rack: r.string()}
	})
	d.ClusterID, d.ControllerID = r.string(), r.int32()
	d.Topics = list(r, func() metadata.ResponseTopic {
		defer r.tags()
		t := metadata.ResponseTopic{ErrorCode: r.int16(), Name: r.string()}
		if id := r.take(16); string(id) != string(make([]byte, 16)) {
			d.topicID = base64.RawURLEncoding.EncodeToString(id) // as Kafka's tools show it
		}
		t.IsInternal, t.Partitions, t.TopicAuthorizedOperations = r.fixed(1) != 0, list(r, r.partition), r.int32()
		return t
	})
	return d, r.err
}

func (r *reader) partition() metadata.ResponsePartition {
	defer r.tags()
	return metadata.ResponsePartition{
		ErrorCode: r.int16(), PartitionIndex: r.int32(), LeaderID: r.int32(), LeaderEpoch: r.int32(),
		ReplicaNodes: list(r, r.int32), IsrNodes: list(r, r.int32), OfflineReplicas: list(r, r.int32),
	}
}
