// Package taskfile reads tasks from JSON Lines or CSV, as people really save them.
// Where a file could mean two things, it names the line and does not guess.
package taskfile

import (
	"bufio"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/input"
	"github.com/tarry-go/tarry/internal/limits"
	"github.com/tarry-go/tarry/internal/names"
	"github.com/tarry-go/tarry/internal/textfile"
)

var fieldNames = []string{"id", "queue", "at", "delay", "repeat", "payload", "headers", "if_exists", "id_base64", "payload_base64", "headers_base64"}

var errEncoding = errors.New("it is not UTF-8; save the file as that")

// Options fill in what a file leaves out.
type Options struct {
	Queue string
	Zone  *time.Location // for times and rules that have none; nil refuses such times

	// Ignore names columns and keys to pass over, whether tarry knows them or not.
	Ignore []string
}

const ignoreAdvice = "To pass over it, give --ignore NAME"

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
		line, err := read(text, ignored, func(f fields) error {
			gap.reset()
			task, err := f.task(opts)
			if err == nil && !yield(task, nil) {
				return stopped
			}
			return err
		})
		if err != nil && !errors.Is(err, stopped) {
			yield(tarry.Task{}, fmt.Errorf("%w line %d: %s", tarry.ErrInvalid, line, strings.TrimPrefix(err.Error(), tarry.ErrInvalid.Error()+" ")))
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

// fields are one task's, by the names in fieldNames.
type fields struct {
	values  map[string]string
	headers map[string]string
}

func (f fields) task(opts Options) (t tarry.Task, err error) {
	get := func(name string) string { return strings.TrimSpace(f.values[name]) }
	id, idErr := f.bytes("id")
	payload, payloadErr := f.bytes("payload")
	t = tarry.Task{Queue: cmp.Or(strings.Clone(get("queue")), opts.Queue, "default"), ID: string(id), Payload: payload, Headers: f.headers}
	var atErr, delayErr, existsErr error
	if text := get("at"); text != "" {
		t.At, atErr = ParseTime(text, opts.Zone)
	}
	if text := get("delay"); text != "" {
		t.Delay, delayErr = input.ParseDuration(text)
	}
	t.IfExists, existsErr = ParseIfExists(get("if_exists"))
	if err := cmp.Or(idErr, payloadErr, atErr, delayErr, existsErr); err != nil {
		return t, err
	}
	if text := get("repeat"); text != "" {
		if t.Repeat, err = ParseRepeat(strings.Clone(text), opts.Zone); err != nil {
			return t, fmt.Errorf("repeat: %w", err)
		}
	}
	if get("at") != "" && get("delay") != "" {
		return t, errors.New("it has both at and delay, and may have only one")
	}
	if get("delay") != "" {
		t = WithGivenDelay(t)
	}
	return t, Check(t)
}

// WithGivenDelay is for a task whose delay was written out. In a series zero then means now,
// where Schedule would take it for unset and wait for the rule's next time.
func WithGivenDelay(t tarry.Task) tarry.Task {
	if t.Repeat != "" && t.Delay == 0 {
		t.At = time.Now()
	}
	return t
}

// Check refuses a task that no backend would take, and a series with no ID.
func Check(t tarry.Task) error {
	if t.Repeat != "" && t.ID == "" {
		return fmt.Errorf("%w id: a series needs one, or each run of this command would start another", tarry.ErrInvalid)
	}
	if err := names.Check(t.Queue); err != nil {
		return fmt.Errorf("%w queue: %w", tarry.ErrInvalid, err)
	}
	if t.Delay > limits.MaxDelay || time.Until(t.At) > limits.MaxDelay {
		return fmt.Errorf("%w time: it is due further ahead than the limit of 10 years", tarry.ErrInvalid)
	}
	return limits.Check(backend.Record{ID: t.ID, Payload: t.Payload, Headers: t.Headers})
}

func (f fields) bytes(name string) ([]byte, error) {
	text, encoded := f.values[name], strings.TrimSpace(f.values[name+"_base64"])
	switch {
	case !utf8.ValidString(text):
		return nil, errEncoding
	case encoded == "" && text == "":
		return nil, nil
	case encoded == "":
		return []byte(text), nil
	case text != "":
		return nil, fmt.Errorf("it has both %s and %[1]s_base64", name)
	}
	data, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return nil, fmt.Errorf("%s_base64: %w", name, err)
	}
	return data, nil
}

// ParseIfExists reads replace, keep or nothing.
func ParseIfExists(text string) (tarry.IfExists, error) {
	choice, ok := map[string]tarry.IfExists{"": 0, "replace": tarry.Replace, "keep": tarry.Keep}[input.FoldName(text)]
	if !ok {
		return 0, fmt.Errorf("if_exists is %.20q, and must be replace or keep", text)
	}
	return choice, nil
}
