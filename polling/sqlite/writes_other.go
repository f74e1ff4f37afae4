//go:build !linux

package sqlite

import "context"

// watchWrites cannot tell here when a file is written, so await never blocks.
func watchWrites(context.Context, string) (await, stop func()) { return func() {}, func() {} }
