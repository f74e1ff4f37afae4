package sqlite

import (
	"context"
	"encoding/binary"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// watchWrites returns a function that waits, for at most some time, until a file has been
// written since its last call. Once ctx has ended, or if the file cannot be watched, that
// says at once that it may have been.
//
// fsnotify would not do: it wakes for every write, where the kernel merges those that go unread.
func watchWrites(ctx context.Context, path string) (await func(time.Duration) (written bool), stop func()) {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return func(time.Duration) bool { return true }, func() {}
	}
	events := os.NewFile(uintptr(fd), "inotify")
	giveUp := func() { _ = events.Close() } // from then on a read fails at once
	if _, err := unix.InotifyAddWatch(fd, path, unix.IN_MODIFY); err != nil {
		giveUp()
	}
	ctx, stop = context.WithCancel(ctx)
	context.AfterFunc(ctx, giveUp)
	return func(patience time.Duration) bool {
		var event unix.InotifyEvent
		err := events.SetReadDeadline(time.Now().Add(patience))
		if err == nil {
			err = binary.Read(events, binary.NativeEndian, &event)
		}
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return false
		}
		if err != nil || event.Mask != unix.IN_MODIFY { // the file is gone, as when it leaves WAL mode
			giveUp()
		}
		return true
	}, stop
}
