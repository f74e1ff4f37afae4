//go:build !linux

package sqlite

import (
	"context"
	"time"
)

// watchWrites cannot tell here when a file is written, so await always says that it may have been.
func watchWrites(context.Context, string) (await func(time.Duration) (written bool), stop func()) {
	return func(time.Duration) bool { return true }, func() {}
}
