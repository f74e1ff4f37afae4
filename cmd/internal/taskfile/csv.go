package taskfile

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tarry-go/tarry/internal/taskspec"
)

// A spreadsheet rounds a long number to this, and the ID is then lost.
var scientific = regexp.MustCompile(`^[0-9][.,][0-9]+E\+[0-9]+$`)

// readCSV returns the line at which it stopped.
func readCSV(text *bufio.Reader, ignored nameSet, each func(taskspec.Fields) error) (line int, err error) {
	cells, comma, above, err := findHeading(text)
	if err != nil || cells == nil {
		return above, err
	}
	columns, err := columnsOf(cells, ignored)
	if err != nil {
		return above, err
	}
	limiter := &rowLimiter{source: text, comma: comma}
	rows := newCSVReader(limiter, comma)
	for {
		cells, err := rows.Read()
		if errors.Is(err, io.EOF) {
			return 0, nil
		} else if malformed, ok := errors.AsType[*csv.ParseError](err); ok {
			return above + malformed.StartLine, fmt.Errorf("%w; put the cell in quotes, and double those inside it", malformed.Err)
		} else if err != nil {
			return above + limiter.above + 1, err
		}
		if !slices.ContainsFunc(cells, hasText) || slices.EqualFunc(columns, cells, column.isHeadedBy) {
			continue // a blank row, or the heading of another file that was appended
		}
		f, err := csvFields(columns, cells)
		if err == nil {
			err = each(f)
		}
		if err != nil {
			line, _ = rows.FieldPos(0)
			return above + line, err
		}
	}
}

func newCSVReader(r io.Reader, comma byte) *csv.Reader {
	rows := csv.NewReader(r)
	rows.Comma, rows.FieldsPerRecord, rows.TrimLeadingSpace, rows.ReuseRecord = rune(comma), -1, comma != '\t', true
	return rows
}

func hasText(cell string) bool { return cell != "" && strings.TrimSpace(cell) != "" }

func csvFields(columns []column, cells []string) (f taskspec.Fields, err error) {
	f.Values = map[string]string{}
	named := map[string]string{}
	for i, cell := range cells {
		switch {
		case !hasText(cell), i < len(columns) && columns[i].ignored:
		case !utf8.ValidString(cell):
			return f, taskspec.ErrEncoding
		case i >= len(columns) || columns[i].name == "":
			return f, fmt.Errorf("cell %d has a value but no heading; put quotes around a cell that holds the separator", i+1)
		case strings.HasPrefix(columns[i].name, headerPrefix):
			// A cell shares its whole row's memory.
			named[strings.TrimPrefix(columns[i].name, headerPrefix)] = strings.Clone(strings.TrimSpace(cell))
		default:
			f.Values[columns[i].name] = strings.TrimSpace(cell)
		}
	}
	// A row that stops before its time would run at once.
	isTime := func(c column) bool { return c.name == "at" || c.name == "delay" || c.name == "repeat" }
	if f.Values["at"]+f.Values["delay"]+f.Values["repeat"] == "" && slices.ContainsFunc(columns[min(len(cells), len(columns)):], isTime) {
		return f, fmt.Errorf("it has %d cells, and the heading has %d", len(cells), len(columns))
	}
	if id := f.Values["id"]; scientific.MatchString(id) {
		return f, fmt.Errorf("the id %.40q was rounded by a spreadsheet; format the column as text", id)
	}
	if f.Headers, err = taskspec.ParseHeaders(f.Values); err == nil {
		maps.Copy(f.Headers, named)
	}
	return f, err
}
