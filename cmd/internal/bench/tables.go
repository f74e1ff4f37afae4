package bench

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

type column struct{ title, figure string }

var layout = []struct {
	title   string
	columns []column
}{
	{"Steady lateness, ms", []column{
		{"p50", "steady.p50"}, {"p99", "steady.p99"}, {"p99.9", "steady.p999"}, {"max", "steady.max"},
		{"p50/AfterFunc", "steady.p50" + overAfterFunc}, {"p99/AfterFunc", "steady.p99" + overAfterFunc},
		{"early", "steady.early"}, {"lost", "steady.lost"}, {"repeated", "steady.repeated"},
	}},
	{"Tasks a second", []column{
		{"burst", "burst.rate"}, {"drain", "drain.rate"}, {"schedule", "schedule.rate"}, {"batch", "batch.rate"}, {"with p99 < 10 ms", "ramp.rate"},
	}},
	{"p99 under other loads, ms", []column{
		{"mixed", "mixed.p99"}, {"orders", "orders.p99"}, {"1,000/s", "ramp.1000.p99"}, {"2,000/s", "ramp.2000.p99"},
		{"3,000/s", "ramp.3000.p99"}, {"5,000/s", "ramp.5000.p99"}, {"10,000/s", "ramp.10000.p99"},
	}},
	{"Beside pending tasks", []column{
		{"p50 at 100k", "pending.100k.p50"}, {"p50 at 1M", "pending.1M.p50"},
		{"p99 at 100k", "pending.100k.p99"}, {"p99 at 1M", "pending.1M.p99"}, {"schedule at 100k", "pending.100k.rate"},
		{"schedule at 1M", "pending.1M.rate"}, {"heap B/task", "pending.heap"}, {"server B/task", "pending.server"},
	}},
	{"Idle, each second", []column{{"calls", "idle.calls"}, {"CPU ms", "idle.cpu"}}},
}

// A table's first row is its heading, and its first column the subjects.
type table [][]string

// overAfterFunc ends the name of a figure that is divided by time.AfterFunc's.
const overAfterFunc = "/AfterFunc"

// cell returns "" if the row lacks the figure.
func (r Report) cell(row Row, name string) string {
	name, isRatio := strings.CutSuffix(name, overAfterFunc)
	value, ok := row.Figures[name]
	base := slices.IndexFunc(r.Rows, func(row Row) bool { return row.Name == afterFuncName && row.Figures[name] > 0 })
	switch spread := row.Spread[name]; {
	case !ok || isRatio && base < 0:
		return ""
	case isRatio:
		return number(value / r.Rows[base].Figures[name])
	case spread.Min < spread.Max:
		return fmt.Sprintf("%s (%s-%s)", number(value), number(spread.Min), number(spread.Max))
	}
	return number(value)
}

// tables leaves out rows and columns that have no figure.
func (r Report) tables() (tables []table) {
	for _, part := range layout {
		columns := slices.DeleteFunc(slices.Clone(part.columns), func(c column) bool {
			return !slices.ContainsFunc(r.Rows, func(row Row) bool { return r.cell(row, c.figure) != "" })
		})
		t := table{{part.title}}
		for _, c := range columns {
			t[0] = append(t[0], c.title)
		}
		for _, row := range r.Rows {
			cells, filled := []string{row.Name}, false
			for _, c := range columns {
				cell := r.cell(row, c.figure)
				cells, filled = append(cells, cmp.Or(cell, "-")), filled || cell != ""
			}
			if filled {
				t = append(t, cells)
			}
		}
		if len(t) > 1 {
			tables = append(tables, t)
		}
	}
	return tables
}

// number keeps three significant digits, which is more than a benchmark has.
func number(value float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64)
	if math.Abs(rounded) >= 10_000 {
		return strconv.FormatFloat(rounded/1000, 'f', -1, 64) + "k"
	}
	return strconv.FormatFloat(math.Round(rounded*100)/100, 'f', -1, 64)
}

// WriteText writes the tables for a terminal.
func (r Report) WriteText(out io.Writer) error {
	aligned := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, t := range r.tables() {
		for _, cells := range t {
			fmt.Fprintln(aligned, strings.Join(cells, "\t"))
		}
		fmt.Fprintln(aligned)
	}
	return aligned.Flush()
}
