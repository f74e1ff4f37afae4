package taskfile

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/tarry-go/tarry/internal/input"
	"github.com/tarry-go/tarry/internal/taskspec"
)

// headerPrefix begins the name of a column that holds one of a task's headers.
const headerPrefix = "header."

// findHeading passes over a title, and a line such as sep=;. It returns no cells
// for a file that is blank.
func findHeading(text *bufio.Reader) (cells []string, comma byte, lines int, err error) {
	const maxTitleLines = 10
	firstText := 0
	for lines = 1; firstText == 0 || lines <= firstText+maxTitleLines; lines++ {
		line, readErr := readLine(text)
		if readErr != nil && !errors.Is(readErr, io.EOF) {
			return nil, 0, lines, readErr
		}
		if hasText(line) {
			firstText = cmp.Or(firstText, lines)
			if cells, comma, err = splitHeading(line); err != nil || slices.ContainsFunc(cells, isFieldName) {
				return cells, comma, lines, err
			}
		}
		if readErr != nil {
			break
		}
	}
	if firstText == 0 {
		return nil, 0, lines, nil
	}
	return nil, 0, firstText, errors.New("a CSV file needs a heading, with some of the columns " + strings.Join(taskspec.FieldNames, ", "))
}

// splitHeading takes the commonest separator for the file's.
func splitHeading(line string) (cells []string, comma byte, err error) {
	count := func(b byte) int { return strings.Count(line, string(rune(b))) }
	comma = slices.MaxFunc([]byte(",;\t|"), func(a, b byte) int { return count(a) - count(b) })
	switch {
	case count(0) > 0:
		return nil, 0, taskspec.ErrEncoding
	case count(comma) >= taskspec.MaxFields:
		return nil, 0, taskspec.ErrManyFields
	}
	heading := newCSVReader(strings.NewReader(line), comma)
	heading.LazyQuotes = true
	cells, _ = heading.Read() // a line that does not parse is no heading
	return cells, comma, nil
}

func isFieldName(cell string) bool {
	_, ok := input.FindName(cell, taskspec.FieldNames)
	return ok
}

// A column is one cell of a heading.
type column struct {
	written string
	name    string // one of taskspec.FieldNames, or header.NAME; "" if it has none or is ignored
	ignored bool
}

// isHeadedBy is asked of every row, so it does not fold a cell that is plainly data.
func (c column) isHeadedBy(cell string) bool {
	cell = trimHeading(cell)
	return strings.EqualFold(cell, c.written) || len(cell) <= 2*len(c.written) && input.FoldName(cell) == input.FoldName(c.written)
}

func trimHeading(cell string) string { return strings.TrimSpace(strings.TrimPrefix(cell, "\ufeff")) }

func columnsOf(heading []string, ignored nameSet) (columns []column, err error) {
	seen := map[string]bool{}
	for _, cell := range heading {
		c := column{written: trimHeading(cell)}
		switch {
		case ignored.has(c.written):
			c.ignored = true
		case len(c.written) > len(headerPrefix) && strings.EqualFold(c.written[:len(headerPrefix)], headerPrefix):
			c.name = strings.ToLower(c.written)
		case c.written != "":
			if c.name, err = input.MatchName("column", c.written, taskspec.FieldNames); err != nil {
				return nil, fmt.Errorf("%w, %sNAME. %s", err, headerPrefix, ignoreAdvice)
			}
		}
		if c.name != "" && seen[c.name] {
			return nil, fmt.Errorf("the column %.40q comes twice", c.name)
		}
		columns, seen[c.name] = append(columns, c), true
	}
	return columns, nil
}
