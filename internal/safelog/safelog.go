// Package safelog keeps a panic in the user's log handler from ending the process.
// tarry logs from goroutines of its own, where the user could not recover it.
package safelog

import (
	"context"
	"log/slog"
)

// Wrap returns a logger that drops any record over which l panics.
func Wrap(l *slog.Logger) *slog.Logger {
	if _, safe := l.Handler().(handler); safe {
		return l
	}
	return slog.New(handler{l.Handler()})
}

type handler struct{ slog.Handler }

// ignorePanic has nowhere to report one: it is the log that is broken.
func ignorePanic() { _ = recover() }

func (h handler) Enabled(ctx context.Context, level slog.Level) bool {
	defer ignorePanic()
	return h.Handler.Enabled(ctx, level)
}

func (h handler) Handle(ctx context.Context, r slog.Record) error {
	defer ignorePanic()
	return h.Handler.Handle(ctx, r)
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return h.derive(func() slog.Handler { return h.Handler.WithAttrs(attrs) })
}

func (h handler) WithGroup(name string) slog.Handler {
	return h.derive(func() slog.Handler { return h.Handler.WithGroup(name) })
}

// derive returns h itself if f panics.
func (h handler) derive(f func() slog.Handler) (derived slog.Handler) {
	defer func() {
		if recover() != nil {
			derived = h
		}
	}()
	return handler{f()}
}
