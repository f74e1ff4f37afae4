package taskfile

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"github.com/tarry-go/tarry/internal/taskspec"
)

// readJSON returns the line at which it stopped.
func readJSON(text *bufio.Reader, ignored nameSet, each func(taskspec.Fields) error) (line int, err error) {
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, maxRow+len("\n"))
	for line = 1; lines.Scan(); line++ {
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		f, err := taskspec.ParseJSON(lines.Bytes(), ignored.has)
		if errors.Is(err, taskspec.ErrNoObject) {
			err = fmt.Errorf("each line must be one whole JSON object (jq -c '.[]' makes those of an array): %w", err)
		}
		if err != nil {
			return line, cmp.Or(lines.Err(), err) // which may have cut the line short
		}
		if err := each(f); err != nil {
			return line, err
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return line, errLongRow
	}
	return line, lines.Err()
}
