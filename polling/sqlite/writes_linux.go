package sqlite

import (
	"context"
	"encoding/binary"
	"os"

	"golang.org/x/sys/unix"
)

// watchWrites returns a function that blocks until a file has been written since its last
// call, or ctx ends. If the file cannot be watched, that never blocks.
//
// fsnotify would not do: it wakes for every write, where the kernel merges those that go unread.
func watchWrites(ctx context.Context, path string) (await, stop func()) {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return func() {}, func() {}
	}
	events := os.NewFile(uintptr(fd), "inotify")
	giveUp := func() { _ = events.Close() } // from then on a read returns at once
	if _, err := unix.InotifyAddWatch(fd, path, unix.IN_MODIFY); err != nil {
		giveUp()
	}
	ctx, stop = context.WithCancel(ctx)
	context.AfterFunc(ctx, giveUp)
	var event unix.InotifyEvent
	return func() {
		// After any other event the file is gone, as when it leaves WAL mode.
		if binary.Read(events, binary.NativeEndian, &event) != nil || event.Mask != unix.IN_MODIFY {
			giveUp()
		}
	}, stop
}
