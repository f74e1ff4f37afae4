package tarry

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/engine"
)

// An Option configures [Open] and [New].
type Option func(*settings)

type settings struct {
	required    []Capabilities
	logger      *slog.Logger
	observers   observers
	runDefaults RunOption
}

// Require makes Open and New refuse, with [ErrUnsupported], a backend that
// offers less than c. A zero duration in c asks for nothing.
func Require(c Capabilities) Option {
	return func(s *settings) { s.required = append(s.required, c) }
}

// Logger sets where failed attempts, dead tasks and outages are logged. The
// default is slog.Default. Payloads and headers are never logged.
func Logger(l *slog.Logger) Option {
	return func(s *settings) { s.logger = l }
}

func settingsOf(opts []Option) settings {
	var s settings
	for _, opt := range opts {
		if opt != nil {
			opt(&s)
		}
	}
	resolved, _ := backend.Config{Logger: s.logger}.Resolve() // any logger is valid
	s.logger = resolved.Logger
	return s
}

// A RunOption configures one call of [Scheduler.Run].
type RunOption func(*runSettings)

type runSettings struct {
	engine.Policy
	onDead func(context.Context, DeadTask)
}

// Concurrency sets how many handlers may run at once. The default is 64.
func Concurrency(n int) RunOption {
	return func(s *runSettings) { s.Concurrency = n }
}

// MaxAttempts sets how many times a task is tried before it is dead. The
// default is 20.
func MaxAttempts(n int) RunOption {
	return func(s *runSettings) { s.MaxAttempts = n }
}

// Backoff sets the pause that follows a failed attempt, numbered from 1. The
// default doubles from a second to an hour, with jitter. f may be called
// concurrently. If it panics, that is logged and the default is used.
func Backoff(f func(attempt int) time.Duration) RunOption {
	return func(s *runSettings) { s.Backoff = f }
}

// Timeout sets how long after it starts an attempt's context ends. It may not
// exceed Capabilities.MaxHandlerTime. The default is 10 minutes, or that limit
// if it is lower.
//
// A handler that ignores its context is logged, and keeps its task until it returns.
func Timeout(d time.Duration) RunOption {
	return func(s *runSettings) { s.Timeout = d }
}

// Grace sets how long running handlers may go on after Run's context ends. The
// default is 25 seconds.
func Grace(d time.Duration) RunOption {
	return func(s *runSettings) { s.Grace = d }
}

// RateLimit lets at most n handlers start in any period of length per, over all of the
// queue's workers that set it. Starts are evenly spaced, so there are no bursts, and a
// retry counts as one. Waiting costs a task no attempt.
func RateLimit(n int, per time.Duration) RunOption {
	return func(s *runSettings) { s.Rate = &engine.Rate{Starts: n, Per: per} }
}

// maxRatePeriod is well within the time for which a broker keeps a booking.
const maxRatePeriod = 24 * time.Hour

func policyOf(opts []RunOption, maxHandlerTime time.Duration, watching observers) (engine.Policy, error) {
	s := runSettings{Policy: engine.Policy{
		Concurrency: 64,
		MaxAttempts: 20,
		Backoff:     engine.DefaultBackoff.After,
		Timeout:     10 * time.Minute,
		Grace:       25 * time.Second,
	}}
	if exceeds(s.Timeout, maxHandlerTime) {
		s.Timeout = maxHandlerTime
	}
	for _, opt := range opts {
		if opt != nil {
			opt(&s)
		}
	}
	if len(watching) > 0 {
		s.OnAttempt, s.OnFailure = watching.attempt, watching.failed
	}
	if slices.ContainsFunc(watching, func(o Observer) bool { return o.Outage != nil }) {
		s.OnOutage = watching.outage
	}
	s.OnDead = slices.Concat(watching, observers{{Dead: s.onDead}}).dead
	var err error
	switch {
	case s.Concurrency < 1:
		err = invalid("Concurrency", "%d, and it must be at least 1", s.Concurrency)
	case s.MaxAttempts < 1:
		err = invalid("MaxAttempts", "%d, and it must be at least 1", s.MaxAttempts)
	case s.Backoff == nil:
		err = invalid("Backoff", "the function is nil")
	case s.Timeout <= 0:
		err = invalid("Timeout", "%v, and it must be positive", s.Timeout)
	case exceeds(s.Timeout, maxHandlerTime):
		err = invalid("Timeout", "%v, and the backend's MaxHandlerTime is %v", s.Timeout, maxHandlerTime)
	case s.Grace < 0:
		err = invalid("Grace", "%v, and it may not be negative", s.Grace)
	case s.Rate != nil && s.Rate.Starts < 1:
		err = invalid("RateLimit", "n is %d, and it must be at least 1", s.Rate.Starts)
	case s.Rate != nil && (s.Rate.Per <= 0 || s.Rate.Per > maxRatePeriod):
		err = invalid("RateLimit", "per is %v, and it must be positive and at most %v", s.Rate.Per, maxRatePeriod)
	}
	return s.Policy, err
}
