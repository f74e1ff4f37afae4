package taskfile

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/internal/taskspec"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

// endless repeats a text, until a reader has taken more than any limit allows.
type endless struct {
	text string
	read int
}

func (e *endless) Read(p []byte) (int, error) {
	if e.read > 2*maxGapBytes {
		return 0, errors.New("the reader never stopped")
	}
	n := copy(p, e.text[e.read%len(e.text):])
	e.read += n
	return n, nil
}

func TestEndlessInputIsRefusedByName(t *testing.T) {
	const row, fields, gap = "limit of 4 MiB", "limit of 20000 cells or keys", "limit of 2000000 lines or 16 MiB"
	wide := strings.Repeat(" ", 1000) + "\n"
	for _, c := range []struct{ start, repeated, want string }{
		{"", "\x00", "line 1: it is longer than the " + row},
		{"\xff\xfe", "a\x00", row},
		{"", wide, gap},
		{"id\na\n", ",", "line 3: it has more than the " + fields},
		{"id\na\n\"", "text,\n", "line 3: it is longer than the " + row},
		{"id\n", "\n", gap},
		{"{}\n", wide, gap},
		{"{}\n{\"payload\":\"", "a", "line 2: it is longer than the " + row},
	} {
		var last error
		tarrytest.ExpectFrugal(t, func() {
			for _, last = range Read(io.MultiReader(strings.NewReader(c.start), &endless{text: strings.Repeat(c.repeated, 1000)}), Options{}) {
				continue
			}
		})
		if !errors.Is(last, tarry.ErrInvalid) || !strings.Contains(last.Error(), c.want) {
			t.Errorf("%q, then %.10q for ever: got %v, want %q", c.start, c.repeated, last, c.want)
		}
	}
}

func TestOversizeFieldsGetAShortRefusal(t *testing.T) {
	long, keys := strings.Repeat("1", 100_000), "{"+strings.Repeat(`"k":1,`, taskspec.MaxFields)+`"k":1}`
	for file, want := range map[string]string{
		"id" + strings.Repeat(",", taskspec.MaxFields): "limit of 20000",
		keys:                       "limit of 20000",
		`{"headers":` + keys + "}": "headers: it has more than the limit of 20000",
		"id," + long:               "unknown column",
		`{"` + long + `":1}`:       "unknown key",
		"at\n" + long:              "limit of 100 bytes",
		"delay\n" + long:           "limit of 100 bytes",
		"queue\n" + long:           "64",
		"id\n1." + long + "E+1":    "spreadsheet",
	} {
		if _, err := summary(file); !errors.Is(err, tarry.ErrInvalid) || !strings.Contains(err.Error(), want) || len(err.Error()) > 500 {
			t.Errorf("%.20q: got %.500v, want a short error with %q", file, err, want)
		}
	}
}

func TestLargeOrdinaryFilesAreWithinTheLimits(t *testing.T) {
	payload := strings.Repeat(`"k":1,`, 2*taskspec.MaxFields)
	for name, file := range map[string]string{
		"every column of a sheet": "id" + strings.Repeat(",", 16_383) + "\na" + strings.Repeat(",", 16_383),
		"every row of a sheet":    "id\na" + strings.Repeat("\n", 1<<20),
		"commas in a cell":        "payload\n\"" + strings.ReplaceAll(payload, `"`, `""`) + `"`,
		"keys in a payload":       `{"payload":{` + payload + `"k":1}}`,
	} {
		if got, err := summary(file); strings.Count(got, "\n") != 1 || err != nil {
			t.Errorf("%s: got %.40q, %v", name, got, err)
		}
	}
}

// Folding a cell or measuring its distance from a name would allocate.
func TestDataRowsAreNotSpellChecked(t *testing.T) {
	columns, err := columnsOf([]string{"payload"}, nil)
	cell := strings.Repeat("Some Text ", 100)
	if n := testing.AllocsPerRun(10, func() { columns[0].isHeadedBy(cell) }); n > 0 || err != nil {
		t.Errorf("telling a row from a heading took %v allocations (%v)", n, err)
	}
}
