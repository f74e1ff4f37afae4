package usage

import (
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// Read returns what the process has used so far, and true.
func Read() (Usage, bool) {
	var rusage unix.Rusage
	files, err := os.ReadDir("/proc/self/fd")
	if err != nil || unix.Getrusage(unix.RUSAGE_SELF, &rusage) != nil {
		return Usage{}, false
	}
	u := Usage{CPU: time.Duration(rusage.Utime.Nano() + rusage.Stime.Nano())}
	for _, file := range files {
		fd, _ := strconv.Atoi(file.Name())
		if info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
			u.Calls += int(info.Data_segs_out)
		}
	}
	return u, true
}
