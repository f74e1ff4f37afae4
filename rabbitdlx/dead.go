package rabbitdlx

import (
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

// A queue keeps no order that a walk could resume in, as what is put back changes
// places. So a walk goes by key, which means reading the whole queue. But its first
// page is whatever comes first, and a cursor names those tasks so that later pages
// leave them out: it is the last key, a dot, and a short mark for each. The dot sorts
// before any key, so a version that takes a cursor for a key misses no task.

const markLength = 8

func mark(key string) string {
	sum := sha256.Sum256([]byte(key))
	return base64.RawURLEncoding.EncodeToString(sum[:markLength*3/4])
}

func (b *broker) ListDead(ctx context.Context, queue, after string, limit int) (page []backend.DeadRecord, err error) {
	err = b.withDead(ctx, queue, func(x *deadIndex) (err error) {
		if after == "" {
			page, err = x.firstPage(limit)
		} else {
			page, err = x.laterPage(after, limit)
		}
		return err
	})
	return page, describe("list dead tasks", err)
}

func (x *deadIndex) firstPage(limit int) ([]backend.DeadRecord, error) {
	for all := false; !all && len(x.places) < limit; {
		var err error
		if all, err = x.read(limit - len(x.places)); err != nil {
			return nil, err
		}
	}
	page, err := x.fetch(x.keysAfter("", limit, nil))
	var cursor strings.Builder
	cursor.WriteString(".")
	for i := range page {
		cursor.WriteString(mark(page[i].Key))
		page[i].Cursor = cursor.String()
	}
	return page, err
}

func (x *deadIndex) laterPage(cursor string, limit int) ([]backend.DeadRecord, error) {
	after, marks, _ := strings.Cut(cursor, ".")
	listed := map[string]bool{}
	for mark := range slices.Chunk([]byte(marks), markLength) {
		listed[string(mark)] = true
	}
	if _, err := x.read(math.MaxInt); err != nil {
		return nil, err
	}
	page, err := x.fetch(x.keysAfter(after, limit, listed))
	for i := range page {
		page[i].Cursor = page[i].Key + "." + marks
	}
	return page, err
}

// Discard reads the whole queue, since a task may be there more than once.
func (b *broker) Discard(ctx context.Context, queue string, keys []string) error {
	return describe("discard tasks", b.withDead(ctx, queue, func(x *deadIndex) error {
		if _, err := x.read(math.MaxInt); err != nil {
			return err
		}
		var places []place
		for _, key := range keys {
			places = append(places, x.places[key]...)
			delete(x.places, key)
		}
		return x.remove(places)
	}))
}

// deadRecord also reads what the broker itself has dead-lettered from the queue.
func deadRecord(queue string, m amqp.Delivery) backend.DeadRecord {
	a := read(queue, m)
	r := backend.DeadRecord{Record: a.Record, DiedAt: m.Timestamp, Err: a.err}
	r.Reason, _ = m.Headers[reasonHeader].(string)
	if death := lastDeath(m.Headers); death != nil && len(a.deaths) > 0 {
		r.Reason = fmt.Sprintf("the broker dead-lettered it from %s: %s", a.deaths[0].Queue, a.deaths[0].Reason)
		r.DiedAt, _ = death["time"].(time.Time)
	}
	sum := sha256.Sum256(append([]byte(m.MessageId), m.Body...))
	r.Key = fmt.Sprintf("%d-%x", max(0, r.DiedAt.Unix()), sum[:6])
	return r
}
