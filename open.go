package tarry

import (
	"context"
	"errors"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/dsn"
	"github.com/tarry-go/tarry/internal/engine"
)

// Open connects to the backend that a URL names, whose package must have been
// imported. "" stands for the environment variable TARRY_URL. ctx bounds the
// call, not the Scheduler.
//
// Every backend takes two URL parameters: namespace (default "tarry") keeps
// apart applications that share a server, and lease (default 15s) is how long
// a dead worker keeps its tasks. Parameters that are not tarry's go to the
// backend's client.
func Open(ctx context.Context, url string, opts ...Option) (Scheduler, error) {
	return open(ctx, url, backend.Config{}, opts)
}

func open(ctx context.Context, url string, override backend.Config, opts []Option) (Scheduler, error) {
	url, err := dsn.OrDefault(url)
	if err != nil {
		return nil, invalid("URL", "%v", err)
	}
	override.Logger = settingsOf(opts).logger
	b, err := backend.Open(ctx, url, override)
	if err != nil {
		return nil, err
	}
	s, err := New(b, opts...)
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return s, nil
}

// New returns a Scheduler over b, such as one that a backend's package built
// from your own client. If it succeeds, closing the Scheduler closes b.
func New(b backend.Backend, opts ...Option) (Scheduler, error) {
	if b == nil {
		return nil, invalid("backend", "it is nil")
	}
	set, info := settingsOf(opts), b.Info()
	_, keepsDead := backend.Optional[backend.DeadWriter](b) // which a wrapper may hide
	info.Repeats = info.Repeats && keepsDead
	for _, want := range set.required {
		if err := require(info, want); err != nil {
			return nil, err
		}
	}
	e := engine.New(b, set.logger)
	return &scheduler{producer: producer{info: info, engine: e, writer: b, put: e.Put, observers: set.observers}, backend: b, runDefaults: set.runDefaults}, nil
}

type scheduler struct {
	producer
	backend     backend.Backend
	runDefaults RunOption
}

func (s *scheduler) Run(ctx context.Context, queue string, h Handler, opts ...RunOption) error {
	queue, err := queueName(queue)
	if err != nil {
		return err
	}
	if h == nil {
		return invalid("Handler", "it is nil")
	}
	policy, err := policyOf(append([]RunOption{s.runDefaults}, opts...), s.info.Capabilities.MaxHandlerTime, s.observers)
	if err != nil {
		return err
	}
	handle := func(ctx context.Context, r backend.Record) error { return h(ctx, attemptOf(r)) }
	return s.engine.Run(ctx, queue, handle, policy)
}

func (s *scheduler) Capabilities() Capabilities { return s.info.Capabilities }

func (s *scheduler) Close() error { return s.engine.Close() }

// unwrap finds the scheduler under any wrappers.
func unwrap(s Scheduler) (*scheduler, error) {
	for {
		switch outer := s.(type) {
		case *scheduler:
			return outer, nil
		case interface{ Unwrap() Scheduler }:
			s = outer.Unwrap()
		default:
			return nil, invalid("Scheduler", "a %T comes from neither Open nor New, and has no method Unwrap() Scheduler", s)
		}
	}
}
