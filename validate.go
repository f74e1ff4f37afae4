package tarry

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"strconv"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/engine"
	"github.com/tarry-go/tarry/internal/names"
)

// The limits are the same on every backend, so that a program can move.
const (
	maxIDBytes      = 255
	maxHeaderBytes  = 16 << 10
	maxPayloadBytes = 512 << 10
	maxBatchTasks   = 100_000
)

// prepare checks t, and fills in its queue, ID and due time.
func prepare(info backend.Info, t Task, now time.Time) (Task, error) {
	queue, queueErr := queueName(t.Queue)
	at, atErr := dueTime(t, now)
	headerBytes := backend.Record{Headers: t.Headers}.Size()
	err := cmp.Or(
		queueErr,
		checkSize("ID", len(t.ID), maxIDBytes),
		checkSize("Payload", len(t.Payload), maxPayloadBytes),
		checkSize("Headers", headerBytes, maxHeaderBytes),
		atErr,
		checkIfExists(info, t.IfExists),
	)
	if err != nil {
		return Task{}, err
	}
	t.Queue, t.At, t.Delay = queue, at, 0
	if t.ID == "" {
		t.ID = newID(now)
	}
	return t, nil
}

func prepareBatch(info backend.Info, ts []Task, now time.Time) ([]Task, error) {
	if len(ts) > maxBatchTasks {
		return nil, invalid("batch", "%d tasks, and the limit is %d", len(ts), maxBatchTasks)
	}
	type key struct{ queue, id string }
	seen := make(map[key]int, len(ts))
	filled := make([]Task, len(ts))
	for i, t := range ts {
		t, err := prepare(info, t, now)
		if err != nil {
			return nil, fmt.Errorf("%w (at index %d of the batch)", err, i)
		}
		if first, twice := seen[key{t.Queue, t.ID}]; twice {
			return nil, invalid("batch", "the ID %q comes twice, at indexes %d and %d", t.ID, first, i)
		}
		seen[key{t.Queue, t.ID}], filled[i] = i, t
	}
	return filled, nil
}

func queueName(queue string) (string, error) {
	queue = cmp.Or(queue, "default")
	if err := names.Check(queue); err != nil {
		return "", invalid("Queue", "%v", err)
	}
	return queue, nil
}

func checkSize(field string, size, limit int) error {
	switch {
	case size <= limit:
		return nil
	case limit%1024 == 0:
		return invalid(field, "%d bytes, and the limit is %d (%d KiB)", size, limit, limit/1024)
	}
	return invalid(field, "%d bytes, and the limit is %d", size, limit)
}

func checkIfExists(info backend.Info, ifExists IfExists) error {
	switch ifExists {
	case 0:
		return nil
	case Replace:
		return require(info, Capabilities{Replace: true})
	case Keep:
		return require(info, Capabilities{ExactCancel: true})
	}
	return invalid("IfExists", "%d is none of zero, Replace and Keep", ifExists)
}

func dueTime(t Task, now time.Time) (time.Time, error) {
	now = now.Round(0)
	switch {
	case !t.At.IsZero() && t.Delay != 0:
		return time.Time{}, invalid("At and Delay", "both are set, and only one may be")
	case t.Delay > engine.MaxDelay:
		return time.Time{}, tooFar("Delay")
	case t.At.Sub(now) > engine.MaxDelay:
		return time.Time{}, tooFar("At")
	case t.At.Unix() <= 0: // unset, or too early for a backend to store
		return now.Add(max(t.Delay, 0)), nil
	}
	return t.At, nil
}

// newID returns 80 random bits after the time. IDs that sort by time land side
// by side in a database's index, which keeps inserts cheap in a large table.
func newID(now time.Time) string {
	return strconv.FormatInt(now.UnixMilli(), 36) + "-" + rand.Text()[:16]
}
