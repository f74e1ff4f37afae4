package rabbitdlx

import (
	"context"
	"strconv"
	"sync/atomic"
	"time"
)

// Held tasks take up prefetch, so a busy queue needs thousands. But the broker
// has no limit in bytes, and a quorum queue cannot change a subscription's
// count. So a session starts narrow, and adds subscriptions while tasks are
// small and are being fetched.
const (
	firstWindow    = 256
	maxWindow      = 8192
	maxWindowBytes = 64 << 20
)

type window struct {
	size    atomic.Int64 // the subscriptions' prefetch, in all
	crowded chan struct{}

	subscriptions []string
	serial        int
}

func (w *window) note(count, bytes int) {
	if size := int(w.size.Load()); 2*count > size && size < maxWindow || bytes > maxWindowBytes {
		select {
		case w.crowded <- struct{}{}:
		default:
		}
	}
}

// steerWindow fits the window to the load until ctx ends.
func (s *session) steerWindow(ctx context.Context) error {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	var err error
	for err == nil {
		select {
		case <-ctx.Done():
			return nil
		case <-tick.C:
			s.giveBack(s.broker.config.AckTimeout / 12)
		case <-s.window.crowded:
		}
		count, bytes := s.unacked.load()
		size, waited := int(s.window.size.Load()), s.Waited()
		switch {
		case bytes > maxWindowBytes || waited > time.Second: // other workers may do better
			err = s.narrow(1)
		case 2*count > size && size < maxWindow && bytes/count*2*size <= maxWindowBytes && waited < 100*time.Millisecond:
			err = s.widen(size)
		}
	}
	return err
}

func (s *session) widen(by int) error {
	if err := s.ch.Qos(by, 0, false); err != nil {
		return err
	}
	s.window.serial++
	name := "tarry-" + strconv.Itoa(s.window.serial)
	messages, err := s.ch.Consume(s.broker.name("queue", s.queue), name, false, false, false, false, nil)
	if err != nil {
		return err
	}
	s.window.subscriptions = append(s.window.subscriptions, name)
	s.window.size.Add(int64(by))
	s.receiving.Go(func() {
		for message := range messages {
			s.receive(message)
		}
	})
	return nil
}

// narrow cancels all but the first subscriptions, of which keep is 0 or 1.
func (s *session) narrow(keep int) error {
	w := &s.window
	for len(w.subscriptions) > keep && s.life.Err() == nil {
		last := len(w.subscriptions) - 1
		if err := s.ch.Cancel(w.subscriptions[last], false); err != nil {
			return err
		}
		w.subscriptions = w.subscriptions[:last]
	}
	w.size.Store(int64(keep * firstWindow))
	return nil
}
