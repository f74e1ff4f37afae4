package cli

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tarry-go/tarry/testdata/tarrytest"
)

func openTerminal(t *testing.T) (keyboard, terminal *os.File) {
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	tarrytest.Must(t, err)
	t.Cleanup(func() { keyboard.Close() })
	tarrytest.Must(t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	n, err := unix.IoctlGetUint32(int(keyboard.Fd()), unix.TIOCGPTN)
	tarrytest.Must(t, err)
	terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", n), os.O_RDWR|unix.O_NOCTTY, 0)
	tarrytest.Must(t, err)
	t.Cleanup(func() { terminal.Close() })
	return keyboard, terminal
}

func TestPurgeAsksFirst(t *testing.T) {
	const ctrlC, ctrlD, untidyYes = "\x03", "\x04", " YES \n"
	useSQLite(t)
	for keys, deletes := range map[string]bool{"y\n": true, untidyYes: true, "\n": false, "no\n": false, ctrlD: false, ctrlC: false} {
		pipe(t, "id\na\nb\n", "schedule", "-f", "-")
		keyboard, terminal := openTerminal(t)
		ctx, interrupt := context.WithCancel(t.Context())
		var out tarrytest.Log
		ended := make(chan int)
		go func() { ended <- run(ctx, []string{"purge"}, terminal, &out, &out) }()
		tarrytest.Eventually(t, "the question", func() bool { return strings.Contains(out.String(), "Delete 2 pending tasks of the queue default?") })
		if keys == ctrlC {
			interrupt()
		} else {
			fmt.Fprint(keyboard, keys)
		}
		code, left := <-ended, pipe(t, "", "ls")
		interrupt()
		if (code == 0) != deletes || (left == "") != deletes {
			t.Errorf("%q: got status %d and %q, which left %q", keys, code, out.String(), left)
		}
	}
}
