// Package taskfile reads tasks from JSON Lines or CSV, as people really save them.
// Where a file could mean two things, it names the line and does not guess.
package taskfile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"
	"unicode"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/internal/input"
	"github.com/tarry-go/tarry/internal/taskspec"
	"github.com/tarry-go/tarry/internal/textfile"
)

// Options fill in what a file leaves out.
type Options struct {
	Queue string
	Zone  *time.Location // for times and rules that have none; nil refuses such times

	// Ignore names columns and keys to pass over, whether tarry knows them or not.
	Ignore []string
}

const ignoreAdvice = "To pass over it, give --ignore NAME"

// Advise adds to an error of taskspec the flag that would avoid it.
func Advise(err error) error {
	if _, unknown := errors.AsType[*taskspec.UnknownKeyError](err); unknown {
		return fmt.Errorf("%w. %s", err, ignoreAdvice)
	}
	if errors.Is(err, taskspec.ErrNoZone) {
		return fmt.Errorf("%w, or give --zone", err)
	}
	return err
}

// A nameSet holds folded names.
type nameSet map[string]bool

func (s nameSet) has(name string) bool { return len(s) > 0 && s[input.FoldName(name)] }

// Read yields a file's tasks one at a time, and stops at the first error. One
// about the file's content is a tarry.ErrInvalid.
func Read(r io.Reader, opts Options) iter.Seq2[tarry.Task, error] {
	return func(yield func(tarry.Task, error) bool) {
		ignored := nameSet{}
		for _, name := range opts.Ignore {
			ignored[input.FoldName(name)] = true
		}
		gap := &gapLimiter{source: textfile.NewReader(r)}
		text := bufio.NewReaderSize(gap, 64<<10)
		read := readCSV
		if first := firstByte(text); first == '{' || first == '[' {
			read = readJSON
		}
		stopped := errors.New("the caller has stopped")
		line, err := read(text, ignored, func(f taskspec.Fields) error {
			gap.reset()
			task, err := f.Task(opts.Queue, opts.Zone)
			if err == nil && !yield(tarry.Task(task), nil) {
				return stopped
			}
			return err
		})
		if err != nil && !errors.Is(err, stopped) {
			yield(tarry.Task{}, fmt.Errorf("%w line %d: %s", tarry.ErrInvalid, line, taskspec.Cause(Advise(err))))
		}
	}
}

// firstByte waits for no more than it needs, since the file may be a pipe.
func firstByte(text *bufio.Reader) byte {
	for n := 1; ; n++ {
		start, err := text.Peek(n)
		if err != nil {
			return 0
		}
		if !unicode.IsSpace(rune(start[n-1])) {
			return start[n-1]
		}
	}
}
