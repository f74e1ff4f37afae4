package remoting

import (
	"context"
	"slices"
	"strconv"
	"strings"
)

// Settings returns the named settings of a broker. It drops the others, among
// which are passwords.
func (c *Conn) Settings(ctx context.Context, names ...string) (map[string]string, error) {
	answer, err := c.call(ctx, getSettings, fields{}, nil)
	settings := map[string]string{}
	for line := range strings.Lines(string(answer.body)) {
		if name, value, _ := strings.Cut(line, "="); slices.Contains(names, name) {
			settings[name] = strings.TrimSpace(value)
		}
	}
	return settings, err
}

func (c *Conn) runtimeInfo(ctx context.Context) (map[string]string, error) {
	var info struct {
		Table map[string]string `json:"table"`
	}
	err := c.callJSON(ctx, getRuntimeInfo, fields{}, &info)
	return info.Table, err
}

// Version returns a broker's, as in 5.3.3.
func (c *Conn) Version(ctx context.Context) (string, error) {
	info, err := c.runtimeInfo(ctx)
	return strings.ReplaceAll(strings.TrimPrefix(info["brokerVersionDesc"], "V"), "_", "."), err
}

// LevelsTopic is where a broker keeps delayed messages, with a queue for each level.
const LevelsTopic = "SCHEDULE_TOPIC_XXXX"

// Released returns, for each of the first levels, the offset in its queue before which the
// broker has released every message.
func (c *Conn) Released(ctx context.Context, levels int) ([]int64, error) {
	info, err := c.runtimeInfo(ctx)
	offsets := make([]int64, levels)
	for i := range offsets {
		released, _, _ := strings.Cut(info["scheduleMessageOffset_"+strconv.Itoa(i+1)], ",")
		offsets[i], _ = strconv.ParseInt(released, 10, 64) // a level that has released none has no line
	}
	return offsets, err
}

// RequestGroup asks a broker for a consumer group. A broker that creates groups as
// they are needed creates this one.
func (c *Conn) RequestGroup(ctx context.Context, group string) (exists bool, err error) {
	_, err = c.call(ctx, getGroup, fields{"group": group}, nil)
	if Is(err, systemError, NoGroup) {
		return false, nil
	}
	return err == nil, err
}

// DeleteTopic removes a topic from a broker, with its offsets.
func (c *Conn) DeleteTopic(ctx context.Context, topic string) error {
	_, err := c.call(ctx, deleteTopic, fields{"topic": topic}, nil)
	if Is(err, systemError) && strings.Contains(err.Error(), "getTimerMessageStore") {
		return nil // with timerWheelEnable=false it fails at its last step, which is about timers
	}
	return err
}

// DeleteGroup removes a consumer group from a broker, with its offsets.
func (c *Conn) DeleteGroup(ctx context.Context, group string) error {
	_, err := c.call(ctx, deleteGroup, fields{"groupName": group, "cleanOffset": "true"}, nil)
	return err
}
