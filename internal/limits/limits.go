// Package limits holds the bounds on a task and on the files that tarry reads. They
// are the same on every backend, so that a program can move.
package limits

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/tarry-go/tarry/backend"
)

// MaxDelay is ten years, with every leap day that they can hold.
const MaxDelay = (10*365 + 3) * 24 * time.Hour

// MaxBatch is how many tasks one call may schedule.
const MaxBatch = 100_000

// MaxPayload is in bytes.
const MaxPayload = 512 << 10

// Check returns an ErrInvalid that names the first part of r that is too large.
func Check(r backend.Record) error {
	return cmp.Or(
		checkSize("ID", len(r.ID), 255),
		checkSize("Payload", len(r.Payload), MaxPayload),
		checkSize("Headers", backend.Record{Headers: r.Headers}.Size(), 16<<10),
	)
}

func checkSize(field string, size, limit int) error {
	switch {
	case size <= limit:
		return nil
	case limit%1024 == 0:
		return fmt.Errorf("%w %s: %d bytes, and the limit is %d (%d KiB)", backend.ErrInvalid, field, size, limit, limit/1024)
	}
	return fmt.Errorf("%w %s: %d bytes, and the limit is %d", backend.ErrInvalid, field, size, limit)
}

// LastError returns as much of a retry's reason as a store keeps. It is little, since
// every task that waits for a retry has one.
func LastError(reason string) string {
	const maxBytes = 500
	return Shorten(reason, maxBytes)
}

// Shorten cuts text to at most some bytes, between two characters.
func Shorten(text string, bytes int) string {
	return strings.ToValidUTF8(text[:min(len(text), bytes)], "")
}

// NewID returns 80 random bits after the time. IDs that sort by time land side
// by side in a database's index, which keeps inserts cheap in a large table.
func NewID(now time.Time) string {
	return strconv.FormatInt(now.UnixMilli(), 36) + "-" + rand.Text()[:16]
}
