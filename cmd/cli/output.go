package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/tarry-go/tarry/internal/printable"
)

// excerpt is for a table's cell.
func excerpt(text string) string {
	const limit = 60
	if runes := []rune(printable.Escape(text[:min(len(text), 4*limit+4)])); len(runes) > limit {
		return string(runes[:limit-3]) + "..."
	}
	return printable.Escape(text)
}

// writeJSON also escapes the control characters that JSON allows raw.
func writeJSON[T any](out io.Writer, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	var line strings.Builder
	for _, r := range string(data) {
		if unicode.IsPrint(r) {
			line.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&line, `\u%04x`, unit)
		}
	}
	_, err = fmt.Fprintln(out, line.String())
	return err
}

// alignedRows is how many rows a table holds back to align their columns.
const alignedRows = 1000

// A listing prints a table, or with --json a line for each row.
type listing struct {
	json    bool
	out     io.Writer
	table   *tabwriter.Writer
	heading string // until it is printed
	rows    int
}

func (a *app) newListing(heading ...string) *listing {
	return &listing{json: a.json, out: a.stdout, table: tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0), heading: strings.Join(heading, "\t") + "\n"}
}

func addRow[T any](l *listing, value T, cells ...string) error {
	l.rows++
	if l.json {
		return writeJSON(l.out, value)
	}
	for i, cell := range cells {
		cells[i] = printable.Escape(cell)
	}
	_, err := fmt.Fprintln(l.table, l.heading+strings.Join(cells, "\t"))
	l.heading = ""
	if err == nil && l.rows%alignedRows == 0 {
		err = l.flush()
	}
	return err
}

func (l *listing) flush() error { return l.table.Flush() }

const stampLayout = "2006-01-02T15:04:05.000Z07:00"

func stamp(t time.Time) string { return t.Local().Format(stampLayout) }
