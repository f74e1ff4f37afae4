package rabbitdlx

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tarry-go/tarry/backend"
)

// A listing cannot resume at a position in the queue, because messages that are put
// back change their order. So pages go by key, which means reading the whole queue.
//
// The first page avoids that cost: it has whichever tasks come first. Its cursor names
// those tasks, so that later pages leave them out. A cursor is the last key, a dot,
// and a short hash of each key of the first page. The dot sorts before any key, so an
// older version of tarry, which takes a cursor for a key, misses no task.

const keyHashLength = 8

func keyHash(key string) string {
	sum := sha256.Sum256([]byte(key))
	return base64.RawURLEncoding.EncodeToString(sum[:keyHashLength*3/4])
}

func (b *broker) ListDead(ctx context.Context, queue, after string, limit int) (page []backend.DeadRecord, err error) {
	err = b.withDead(ctx, queue, func(d *deadReader) (err error) {
		if after == "" {
			page, err = d.firstPage(limit)
		} else {
			page, err = d.laterPage(after, limit)
		}
		return err
	})
	return page, describe("list dead tasks", err)
}

func (d *deadReader) firstPage(limit int) ([]backend.DeadRecord, error) {
	for all := false; !all && len(d.refs) < limit; {
		var err error
		if all, err = d.read(limit - len(d.refs)); err != nil {
			return nil, err
		}
	}
	page, err := d.fetch(d.keysAfter("", limit, nil))
	var cursor strings.Builder
	cursor.WriteString(".")
	for i := range page {
		cursor.WriteString(keyHash(page[i].Key))
		page[i].Cursor = cursor.String()
	}
	return page, err
}

func (d *deadReader) laterPage(cursor string, limit int) ([]backend.DeadRecord, error) {
	after, hashes, _ := strings.Cut(cursor, ".")
	listed := map[string]bool{}
	for hash := range slices.Chunk([]byte(hashes), keyHashLength) {
		listed[string(hash)] = true
	}
	if _, err := d.read(math.MaxInt); err != nil {
		return nil, err
	}
	page, err := d.fetch(d.keysAfter(after, limit, listed))
	for i := range page {
		page[i].Cursor = page[i].Key + "." + hashes
	}
	return page, err
}

// Discard reads the whole queue, since a task may be there more than once.
func (b *broker) Discard(ctx context.Context, queue string, keys []string) error {
	return describe("discard tasks", b.withDead(ctx, queue, func(d *deadReader) error {
		if _, err := d.read(math.MaxInt); err != nil {
			return err
		}
		var refs []deliveryRef
		for _, key := range keys {
			refs = append(refs, d.refs[key]...)
			delete(d.refs, key)
		}
		return d.remove(refs)
	}))
}

// PutDead implements backend.DeadWriter.
func (b *broker) PutDead(ctx context.Context, _ string, tasks []backend.DeadRecord) error {
	messages := make([]outgoing, len(tasks))
	for i, r := range tasks {
		messages[i] = incoming{Record: r.Record}.toDead(r.Reason)
		messages[i].Timestamp = r.DiedAt
	}
	return cmp.Or(b.publisher.send(ctx, messages)...)
}

// deadRecord also reads what the broker itself has dead-lettered from the queue.
func deadRecord(queue string, m amqp.Delivery) backend.DeadRecord {
	in := decode(queue, m)
	r := backend.DeadRecord{Record: in.Record, DiedAt: m.Timestamp, Err: in.err}
	r.Reason, _ = m.Headers[reasonHeader].(string)
	if death := lastDeath(m.Headers); death != nil && len(in.deaths) > 0 {
		r.Reason = fmt.Sprintf("the broker dead-lettered it from %s: %s", in.deaths[0].Queue, in.deaths[0].Reason)
		r.DiedAt, _ = death["time"].(time.Time)
	}
	sum := sha256.Sum256(append([]byte(m.MessageId), m.Body...))
	r.Key = fmt.Sprintf("%d-%x", max(0, r.DiedAt.Unix()), sum[:6])
	return r
}
