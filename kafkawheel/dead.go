package kafkawheel

import (
	"cmp"
	"context"
	"encoding/base64"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/codec"
	"github.com/tarry-go/tarry/internal/paging"
)

// A dead task has the same key in its queue's dead topic as it had alive.

func (c *cluster) ListDead(ctx context.Context, queue, after string, limit int) ([]backend.DeadRecord, error) {
	table, err := c.readTable(ctx, c.name(deadTopic, queue))
	var all []backend.DeadRecord
	for key, value := range table {
		dead, deadErr := codec.DecodeDead(value)
		record, err := decode(queue, message{[]byte(key), dead.Record})
		all = append(all, backend.DeadRecord{
			Record: record, Key: base64.RawURLEncoding.EncodeToString([]byte(key)), Reason: dead.Reason, DiedAt: dead.DiedAt, Err: cmp.Or(deadErr, err),
		})
	}
	return paging.Dead(all, after, limit), describe("list dead tasks", err)
}

func (c *cluster) Discard(ctx context.Context, queue string, keys []string) error {
	var tombstones []message
	for _, text := range keys {
		if key, err := base64.RawURLEncoding.DecodeString(text); err == nil {
			tombstones = append(tombstones, message{key: key})
		}
	}
	return describe("discard tasks", c.erase(ctx, c.name(deadTopic, queue), tombstones))
}
