package retry

import (
	"context"
	"time"
)

// CallTimeout bounds one call that a worker makes to a server, so that a
// connection that stalls without closing is given up.
const CallTimeout = 10 * time.Second

// Linger returns a context for a call whose answer must not be thrown away
// lightly. It ends a second after ctx does, or after CallTimeout.
func Linger(ctx context.Context) (context.Context, context.CancelFunc) {
	call, cancel := context.WithTimeout(context.WithoutCancel(ctx), CallTimeout)
	stop := context.AfterFunc(ctx, func() {
		_ = Sleep(call, time.Second) // cut short when the call is over
		cancel()
	})
	return call, func() {
		stop()
		cancel()
	}
}

// Abandonable makes a call that is deaf to contexts return when ctx ends. The
// call itself goes on, so something else must end it, and it may write nothing
// that the caller reads.
func Abandonable[T any](ctx context.Context, call func() (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	var zero T
	if err := ctx.Err(); err != nil {
		return zero, err
	}
	done := make(chan result, 1)
	go func() {
		growStack(0)
		value, err := call()
		done <- result{value, err}
	}()
	select {
	case r := <-done:
		return r.value, r.err
	case <-ctx.Done():
		return zero, ctx.Err()
	}
}

// Abandon is Abandonable for a call with no result.
func Abandon(ctx context.Context, call func() error) error {
	_, err := Abandonable(ctx, func() (struct{}, error) { return struct{}{}, call() })
	return err
}

// growStack gives a new goroutine the stack that a client library needs, while that is
// cheap. Deep in the call it would be doubled several times, and walked each time.
//
//go:noinline
func growStack(i int) byte {
	var frame [8 << 10]byte
	return frame[i]
}
