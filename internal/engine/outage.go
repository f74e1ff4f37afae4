package engine

import (
	"context"
	"log/slog"
	"math/bits"

	"github.com/tarry-go/tarry/internal/retry"
)

// An outage paces and logs one run of failures.
type outage struct {
	logger   *slog.Logger
	doing    string
	failures int
}

// pause notes a failure and waits before the next try. It logs the first,
// second, fourth, eighth and so on, so that a long outage floods no log.
func (o *outage) pause(ctx context.Context, err error) {
	if ctx.Err() != nil {
		return
	}
	o.failures++
	if bits.OnesCount(uint(o.failures)) == 1 {
		level, message := slog.LevelWarn, "tarry: backend call failed; retrying"
		if isRefused(err) {
			level, message = slog.LevelError, "tarry: the backend refuses a call, and will until the cause is mended"
		}
		o.logger.Log(ctx, level, message, "while", o.doing, "failures", o.failures, "error", err)
	}
	_ = retry.Outage.Wait(ctx, o.failures) // the caller checks ctx
}

func (o *outage) end() {
	if o.failures > 0 {
		o.logger.Info("tarry: backend recovered", "while", o.doing, "failures", o.failures)
	}
	o.failures = 0
}
