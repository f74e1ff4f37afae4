package taskfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/tarry-go/tarry/internal/taskspec"
)

// A file may hold any number of tasks. These bound the work of finding the next.
const (
	maxRow = 4 << 20 // has room for the largest payload with every byte escaped

	// A spreadsheet may save all of its 1,048,576 rows, empty.
	maxGapLines = 2_000_000
	maxGapBytes = 16 << 20
)

var (
	errLongRow = fmt.Errorf("it is longer than the limit of %d MiB", maxRow>>20)
	errGap     = fmt.Errorf("no task comes within the limit of %d lines or %d MiB", maxGapLines, maxGapBytes>>20)
)

// A gapLimiter fails once too much has been read since its last reset.
type gapLimiter struct {
	source       io.Reader
	lines, bytes int
}

func (g *gapLimiter) reset() { g.lines, g.bytes = 0, 0 }

func (g *gapLimiter) Read(p []byte) (int, error) {
	if g.lines > maxGapLines || g.bytes > maxGapBytes {
		return 0, errGap
	}
	n, err := g.source.Read(p)
	g.lines += bytes.Count(p[:n], []byte("\n"))
	g.bytes += n
	return n, err
}

// A rowLimiter passes CSV on, and fails within a row that is past a limit.
// csv.Reader has none, and takes some forty bytes for each cell.
type rowLimiter struct {
	source *bufio.Reader
	comma  byte
	unread []byte
	err    error // follows unread

	lines         int // that have ended
	above         int // the lines before this row
	bytes, commas int // of this row
	quoted        bool
}

func (r *rowLimiter) Read(p []byte) (int, error) {
	if len(r.unread) == 0 && r.err == nil {
		r.unread, r.err = r.next()
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	if len(r.unread) > 0 {
		return n, nil
	}
	return n, r.err
}

// next returns a line, or a part of a long one.
func (r *rowLimiter) next() ([]byte, error) {
	line, err := r.source.ReadSlice('\n')
	if last := len(line) - 1; err == nil && r.bytes == 0 && last < taskspec.MaxFields && bytes.Count(line, []byte{r.comma}) == last {
		line = line[last:] // an empty row's cells are not worth parsing
	}
	for i, b := range line {
		if err := r.count(b); err != nil {
			return line[:i], err
		}
	}
	if errors.Is(err, bufio.ErrBufferFull) {
		return line, nil
	}
	return line, err
}

func (r *rowLimiter) count(b byte) error {
	r.bytes++
	switch {
	case b == '"':
		r.quoted = !r.quoted
	case b == '\n':
		r.lines++
		if !r.quoted {
			r.above, r.bytes, r.commas = r.lines, 0, 0
		}
	case b == r.comma && !r.quoted:
		r.commas++
		if r.commas >= taskspec.MaxFields {
			return taskspec.ErrManyFields
		}
	}
	if r.bytes > maxRow {
		return errLongRow
	}
	return nil
}

// readLine is ReadString with a limit.
func readLine(text *bufio.Reader) (string, error) {
	var line []byte
	for {
		part, err := text.ReadSlice('\n')
		line = append(line, part...)
		if len(line) > maxRow {
			return "", errLongRow
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return string(line), err
		}
	}
}
