package dashboard

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"html/template"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/internal/printable"
	"github.com/tarry-go/tarry/web/internal/problem"
)

var formats = template.FuncMap{
	"id":          showID,
	"line":        printable.Escape,
	"lines":       showLines,
	"lower":       strings.ToLower,
	"redact":      problem.Redact,
	"message":     func(err error) string { return showLines(problem.Message(err)) },
	"unsupported": func(err error) bool { return errors.Is(err, tarry.ErrUnsupported) },
	"payload":     showPayload,
	"number":      number,
	"plural":      plural,
	"age":         age,
	"isTrue":      func(b *bool) bool { return b != nil && *b },
	"isOld":       func(t time.Time) bool { return !t.IsZero() && time.Since(t) > 10*time.Second },
	"isPast":      func(t time.Time) bool { return t.Before(time.Now()) },
	"percent":     percent,
}

// showID quotes an ID that could be mistaken for another.
func showID(id string) string {
	if printable.Escape(id) != id || strings.TrimSpace(id) != id || strings.HasPrefix(id, `"`) {
		return strconv.Quote(id)
	}
	return id
}

// showLines is printable.Escape, but keeps line feeds and tabs.
func showLines(text string) string {
	lines := strings.Split(strings.ReplaceAll(text, "\r\n", "\n"), "\n")
	for i, line := range lines {
		cells := strings.Split(line, "\t")
		for j, cell := range cells {
			cells[j] = printable.Escape(cell)
		}
		lines[i] = strings.Join(cells, "\t")
	}
	return strings.Join(lines, "\n")
}

type shownPayload struct{ Kind, Text string }

func showPayload(payload []byte) shownPayload {
	isBinary := func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) }
	if !utf8.Valid(payload) || bytes.ContainsFunc(payload, isBinary) {
		return shownPayload{"binary", hex.Dump(payload)}
	}
	var laidOut bytes.Buffer
	if isShallow(payload) && json.Indent(&laidOut, payload, "", "  ") == nil {
		return shownPayload{"JSON", showLines(laidOut.String())}
	}
	return shownPayload{"text", showLines(string(payload))}
}

// isShallow is false for JSON whose indentation would be gigabytes.
func isShallow(text []byte) bool {
	const maxDepth = 32
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	for depth := 0; depth <= maxDepth; {
		switch token, err := decoder.Token(); {
		case err != nil:
			return true // it has ended, or json.Indent will refuse it
		case token == json.Delim('{') || token == json.Delim('['):
			depth++
		case token == json.Delim('}') || token == json.Delim(']'):
			depth--
		}
	}
	return false
}

func number(n int) string { return humanize.Comma(int64(n)) }

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return number(n) + " " + noun
}

func age(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < time.Second:
		return fmt.Sprintf("%d ms", d.Milliseconds())
	case d < time.Minute:
		return fmt.Sprintf("%d s", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%d min", d/time.Minute)
	case d < 2*day:
		return fmt.Sprintf("%d h %d min", d/time.Hour, d%time.Hour/time.Minute)
	}
	return fmt.Sprintf("%d days", d/day)
}

// percent is a bar's length, which is never too short to see.
func percent(part, whole int) string {
	if part == 0 {
		return "0%"
	}
	return fmt.Sprintf("%.1f%%", max(0.7, 100*float64(part)/float64(whole)))
}
