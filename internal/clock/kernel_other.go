//go:build !linux

package clock

import "time"

// Here the runtime's timers serve alone.
var kernel noKernel

type (
	noKernel struct{}
	place    struct{}
)

func (noKernel) set(*Timer, time.Time) {}
func (noKernel) remove(*Timer)         {}
