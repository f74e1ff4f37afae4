package outage

import "context"

// A Watcher hears of the failures that are logged on a worker's behalf, by the engine or by
// its driver.
type Watcher interface {
	// Failed does not block. isOutage is false for a failure that the worker can work around.
	Failed(ctx context.Context, err error, isOutage bool)
}

type watcherKey struct{}

// WithWatcher has w hear of each failure that a Tracker notes under the returned context.
func WithWatcher(ctx context.Context, w Watcher) context.Context {
	return context.WithValue(ctx, watcherKey{}, w)
}

func (t *Tracker) tellWatcher(ctx context.Context, err error) {
	if w, ok := ctx.Value(watcherKey{}).(Watcher); ok && t.Logger != nil {
		w.Failed(ctx, err, t.Message == "")
	}
}
