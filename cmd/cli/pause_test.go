package cli

import (
	"context"
	"testing"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/backend/memory"
)

// A halfPaused backend holds its workers back, though Paused denies it.
type halfPaused struct{ backend.Backend }

func (halfPaused) Paused(context.Context, string) (bool, error) { return false, nil }

func (halfPaused) SetPaused(_ context.Context, _ string, paused bool) error {
	halfPauseHolds = paused
	return nil
}

var halfPauseHolds bool

func init() {
	backend.Register(backend.Driver{
		Schemes: []string{"halfpaused"},
		Open: func(context.Context, backend.Source) (backend.Backend, error) {
			return halfPaused{memory.New()}, nil
		},
	})
}

func TestResumeMendsAHalfWrittenPause(t *testing.T) {
	halfPauseHolds = true
	expect(t, 0, "was not paused", "resume", "-u", "halfpaused://")
	if halfPauseHolds {
		t.Error("the workers are still held back")
	}
}
