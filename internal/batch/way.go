package batch

import "context"

type makeWayKey struct{}

// WithMakeWay lets the callee of an overlapping flush say when its second step begins.
func WithMakeWay(ctx context.Context, makeWay func()) context.Context {
	return context.WithValue(ctx, makeWayKey{}, makeWay)
}

// MakeWay lets the next flush begin, if ctx is that of an overlapping one. It must be
// called before that flush returns.
func MakeWay(ctx context.Context) {
	if makeWay, ok := ctx.Value(makeWayKey{}).(func()); ok {
		makeWay()
	}
}
