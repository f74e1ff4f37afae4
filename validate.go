package tarry

import (
	"cmp"
	"fmt"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/limits"
	"github.com/tarry-go/tarry/internal/names"
)

// prepare checks t, and fills in its queue, ID and due time.
func prepare(info backend.Info, t Task, now time.Time) (Task, error) {
	queue, queueErr := queueName(t.Queue)
	at, atErr := dueTime(t, now)
	err := cmp.Or(queueErr, limits.Check(recordOf(t)), atErr, checkIfExists(info, t.IfExists))
	if err == nil && t.Repeat != "" {
		t.Repeat, at, err = prepareSeries(info, t, at, now)
	}
	if err != nil {
		return Task{}, err
	}
	t.Queue, t.At, t.Delay = queue, at, 0
	if t.ID == "" {
		t.ID = limits.NewID(now)
	}
	return t, nil
}

func prepareBatch(info backend.Info, ts []Task, now time.Time) ([]Task, error) {
	if len(ts) > limits.MaxBatch {
		return nil, invalid("batch", "%d tasks, and the limit is %d", len(ts), limits.MaxBatch)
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
	case t.Delay > limits.MaxDelay:
		return time.Time{}, tooFar("Delay")
	case t.At.Sub(now) > limits.MaxDelay || t.At.Unix() > now.Add(limits.MaxDelay).Unix(): // the last times wrap around in Sub
		return time.Time{}, tooFar("At")
	case t.At.Unix() <= 0: // unset, or too early for a backend to store
		return now.Add(max(t.Delay, 0)), nil
	}
	return t.At, nil
}
