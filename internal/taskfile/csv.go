package taskfile

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tarry-go/tarry/internal/spelling"
)

// headerPrefix begins the name of a column that holds one of a task's headers.
const headerPrefix = "header."

// A spreadsheet rounds a long number to this, and the ID is then lost.
var scientific = regexp.MustCompile(`^[0-9][.,][0-9]+E\+[0-9]+$`)

// readCSV returns the line at which it stopped.
func readCSV(text *bufio.Reader, each func(fields) error) (line int, err error) {
	columns, comma, above, err := findHeading(text)
	if err != nil || columns == nil {
		return above, err
	}
	rows := csv.NewReader(text)
	rows.Comma, rows.FieldsPerRecord, rows.TrimLeadingSpace = comma, -1, comma != '\t'
	for {
		cells, err := rows.Read()
		if errors.Is(err, io.EOF) {
			return 0, nil
		} else if malformed, ok := errors.AsType[*csv.ParseError](err); ok {
			return above + malformed.StartLine, fmt.Errorf("%w; put the cell in quotes, and double those inside it", malformed.Err)
		} else if err != nil {
			return above + line, err
		}
		line, _ = rows.FieldPos(0)
		if again, _ := columnsOf(cells); strings.TrimSpace(strings.Join(cells, "")) == "" || slices.Equal(again, columns) {
			continue // a blank row, or the heading of another file that was appended
		}
		f, err := csvFields(columns, cells)
		if err == nil {
			err = each(f)
		}
		if err != nil {
			return above + line, err
		}
	}
}

// findHeading passes over a title, and a line such as sep=;. It returns no columns
// for a file that is blank.
func findHeading(text *bufio.Reader) (columns []string, comma rune, lines int, err error) {
	const maxTitleLines = 10
	firstText := 0
	for lines = 1; firstText == 0 || lines <= firstText+maxTitleLines; lines++ {
		line, readErr := text.ReadString('\n')
		if strings.ContainsRune(line, 0) {
			return nil, 0, lines, errEncoding
		}
		comma = slices.MaxFunc([]rune(",;\t|"), func(a, b rune) int { return strings.Count(line, string(a)) - strings.Count(line, string(b)) })
		heading := csv.NewReader(strings.NewReader(line))
		heading.Comma, heading.LazyQuotes, heading.TrimLeadingSpace = comma, true, comma != '\t'
		cells, _ := heading.Read() // a line that does not parse is no heading
		if slices.ContainsFunc(cells, func(cell string) bool { return slices.Contains(fieldNames, spelling.Fold(cell)) }) {
			columns, err = columnsOf(cells)
			return columns, comma, lines, err
		}
		if strings.TrimSpace(line) != "" {
			firstText = cmp.Or(firstText, lines)
		}
		if readErr != nil && (firstText == 0 || !errors.Is(readErr, io.EOF)) {
			return nil, 0, lines, ignoreEOF(readErr)
		} else if readErr != nil {
			break
		}
	}
	return nil, 0, firstText, errors.New("a CSV file needs a heading, with some of the columns " + strings.Join(fieldNames, ", "))
}

func ignoreEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// columnsOf returns "" for a column with no name.
func columnsOf(heading []string) (columns []string, err error) {
	for _, cell := range heading {
		name := strings.TrimSpace(strings.TrimPrefix(cell, "\ufeff"))
		if len(name) > len(headerPrefix) && strings.EqualFold(name[:len(headerPrefix)], headerPrefix) {
			name = strings.ToLower(name)
		} else if name != "" {
			if name, err = spelling.Match("column", name, fieldNames); err != nil {
				return nil, fmt.Errorf("%w, %sNAME", err, headerPrefix)
			}
		}
		if name != "" && slices.Contains(columns, name) {
			return nil, fmt.Errorf("the column %q comes twice", name)
		}
		columns = append(columns, name)
	}
	return columns, nil
}

func csvFields(columns, cells []string) (f fields, err error) {
	f.values = map[string]string{}
	named := map[string]string{}
	for i, cell := range cells {
		switch {
		case !utf8.ValidString(cell):
			return f, errEncoding
		case strings.TrimSpace(cell) == "":
		case i >= len(columns) || columns[i] == "":
			return f, fmt.Errorf("cell %d has a value but no heading; put quotes around a cell that holds the separator", i+1)
		case strings.HasPrefix(columns[i], headerPrefix):
			named[strings.TrimPrefix(columns[i], headerPrefix)] = strings.TrimSpace(cell)
		default:
			f.values[columns[i]] = strings.TrimSpace(cell)
		}
	}
	// A row that stops before its time would run at once.
	if short := columns[min(len(cells), len(columns)):]; f.values["at"]+f.values["delay"] == "" && (slices.Contains(short, "at") || slices.Contains(short, "delay")) {
		return f, fmt.Errorf("it has %d cells, and the heading has %d", len(cells), len(columns))
	}
	if id := f.values["id"]; scientific.MatchString(id) {
		return f, fmt.Errorf("the id %q was rounded by a spreadsheet; format the column as text", id)
	}
	if f.headers, err = parseHeaders(f.values["headers"]); err == nil {
		maps.Copy(f.headers, named)
	}
	return f, err
}
