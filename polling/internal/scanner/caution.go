package scanner

import (
	"sync/atomic"
	"time"
)

// A Caution remembers that a locked row was met lately. The quickest form of some
// statements waits for locks, and the form that does not is used only meanwhile.
type Caution struct{ until atomic.Pointer[time.Time] }

// Raise notes a locked row.
func (c *Caution) Raise() { c.until.Store(new(time.Now().Add(10 * time.Second))) }

// Raised reports whether one was noted lately.
func (c *Caution) Raised() bool {
	until := c.until.Load()
	return until != nil && time.Now().Before(*until)
}
