package rabbitdlx

import "context"

// SetPaused declares or deletes NS/paused/Q.
func (s streams) SetPaused(ctx context.Context, queue string, paused bool) error {
	return describe("store a pause", s.withDeclarer(ctx, func(d *declarer) {
		if paused {
			d.queue(d.name("paused", queue), nil)
		} else {
			d.deleteQueue(d.name("paused", queue))
		}
	}))
}

func (s streams) Paused(ctx context.Context, queue string) (paused bool, err error) {
	err = retryWhileQueueStarts(ctx, func() error {
		return s.withDeclarer(ctx, func(d *declarer) { paused = d.findQueue(d.name("paused", queue)) })
	})
	return paused, describe("look for a pause", err)
}
