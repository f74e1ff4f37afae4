package rabbitdlx

import (
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"
)

// unacked holds a channel's messages until they are acknowledged.
type unacked struct {
	mu       sync.Mutex
	messages map[uint64]arrival
	bytes    int

	// Subscriptions are read side by side, so tags are added out of order.
	added uint64          // every tag up to this has been added
	ahead map[uint64]bool // and so have these
	floor uint64          // every tag up to this is acknowledged
}

func (u *unacked) add(tag uint64, a arrival) (count, bytes int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.messages == nil {
		u.messages, u.ahead = map[uint64]arrival{}, map[uint64]bool{}
	}
	u.messages[tag] = a
	u.bytes += a.Size()
	for u.ahead[tag] = true; u.ahead[u.added+1]; u.added++ {
		delete(u.ahead, u.added+1)
	}
	return len(u.messages), u.bytes
}

func (u *unacked) get(tag uint64) (arrival, bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	a, ok := u.messages[tag]
	return a, ok
}

func (u *unacked) load() (count, bytes int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	return len(u.messages), u.bytes
}

// ack acknowledges sorted tags, with one frame for those that have nothing
// unfinished below them. It keeps the lock, as the broker closes a channel that
// acknowledges a tag twice.
func (u *unacked) ack(ch amqp.Acknowledger, tags []uint64) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	fresh := tags[:0]
	for _, tag := range tags {
		if a, ok := u.messages[tag]; ok {
			delete(u.messages, tag)
			u.bytes -= a.Size()
			fresh = append(fresh, tag)
		}
	}
	for ; u.floor < u.added; u.floor++ {
		if _, open := u.messages[u.floor+1]; open {
			break
		}
	}
	for i, tag := range fresh {
		if i+1 < len(fresh) && fresh[i+1] <= u.floor {
			continue
		}
		if err := ch.Ack(tag, tag <= u.floor); err != nil {
			return err
		}
	}
	return nil
}
