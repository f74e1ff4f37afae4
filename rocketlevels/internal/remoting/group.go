package remoting

import (
	"context"
	"encoding/json"
	"slices"
)

type object = map[string]any

// Join lists a member in a consumer group for as long as the connection lasts, if
// it is repeated every two minutes. A broker that lacks the group ignores it.
func (c *Conn) Join(ctx context.Context, group, member, topic string) error {
	body, err := json.Marshal(object{"clientID": member, "consumerDataSet": []object{{
		"groupName": group, "consumeType": "CONSUME_PASSIVELY", "messageModel": "CLUSTERING", "consumeFromWhere": "CONSUME_FROM_FIRST_OFFSET",
		"subscriptionDataSet": []object{{"topic": topic, "subString": "*", "expressionType": "TAG", "subVersion": 0}},
	}}})
	if err == nil {
		_, err = c.call(ctx, heartbeat, fields{}, body)
	}
	return err
}

// Members returns those of a group, sorted, and once each.
func (c *Conn) Members(ctx context.Context, group string) ([]string, error) {
	var list struct {
		Members []string `json:"consumerIdList"`
	}
	err := c.callJSON(ctx, listMembers, fields{"consumerGroup": group}, &list)
	if Is(err, systemError) {
		return nil, nil // its answer for an empty group
	}
	slices.Sort(list.Members)
	return slices.Compact(list.Members), err
}

// Offset returns what a group has saved for a queue.
func (c *Conn) Offset(ctx context.Context, group string, q Queue) (offset int64, found bool, err error) {
	answer, err := c.call(ctx, queryOffset, q.fields(group, fields{"setZeroIfNotFound": "false"}), nil)
	if Is(err, noOffset) {
		return 0, false, nil
	}
	if err == nil {
		offset, err = answer.Fields.number("offset")
	}
	return offset, err == nil, err
}

// SaveOffset sets what Offset returns. The broker forgets it with the topic.
func (c *Conn) SaveOffset(ctx context.Context, group string, q Queue, offset int64) error {
	_, err := c.call(ctx, updateOffset, q.fields(group, fields{"commitOffset": decimal(offset)}), nil)
	return err
}

// Lock reports whether a member has got its group's lock on a queue, which need not
// exist. The lock lasts a minute, even if the member leaves.
func (c *Conn) Lock(ctx context.Context, group, member string, q Queue) (bool, error) {
	answer, err := c.callLocks(ctx, lockQueues, group, member, q)
	if err != nil {
		return false, err
	}
	var locked struct {
		Queues []struct{} `json:"lockOKMQSet"`
	}
	err = answer.decodeJSON(&locked)
	return len(locked.Queues) > 0, err
}

// Unlock frees a lock, if the member has it.
func (c *Conn) Unlock(ctx context.Context, group, member string, q Queue) error {
	_, err := c.callLocks(ctx, unlockQueues, group, member, q)
	return err
}

func (c *Conn) callLocks(ctx context.Context, code Code, group, member string, q Queue) (frame, error) {
	body, err := json.Marshal(object{"consumerGroup": group, "clientId": member, "onlyThisBroker": true, "mqSet": []object{{
		"topic": q.Topic, "brokerName": q.Broker, "queueId": q.ID,
	}}})
	if err != nil {
		return frame{}, err
	}
	return c.call(ctx, code, fields{"bname": q.Broker}, body)
}
