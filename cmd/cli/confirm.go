package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"
)

func isTerminal(r io.Reader) bool {
	file, ok := r.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// confirm asks a question at the terminal. Anything but a yes is a no, Ctrl-C too.
func (a *app) confirm(ctx context.Context, question string) bool {
	fmt.Fprint(a.stderr, question, " [y/N] ")
	lines := make(chan string, 1)
	go func() { // a read of the terminal cannot be interrupted
		defer close(lines)
		if line, err := bufio.NewReader(a.stdin).ReadString('\n'); err == nil {
			lines <- strings.TrimSpace(line)
		}
	}()
	select {
	case line, answered := <-lines:
		if answered {
			return strings.EqualFold(line, "y") || strings.EqualFold(line, "yes")
		}
	case <-ctx.Done():
	}
	fmt.Fprintln(a.stderr)
	return false
}
