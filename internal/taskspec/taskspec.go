// Package taskspec reads and writes one task as task files and the HTTP API spell it.
package taskspec

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/input"
	"github.com/tarry-go/tarry/internal/limits"
	"github.com/tarry-go/tarry/internal/names"
)

// FieldNames are the columns or keys that a task may have.
var FieldNames = []string{"id", "queue", "at", "delay", "repeat", "payload", "headers", "if_exists", "id_base64", "payload_base64", "headers_base64"}

// ErrEncoding is the error for text that is not UTF-8.
var ErrEncoding = errors.New("it is not UTF-8; save the file as that")

// A Task converts to and from the root package's, which nothing here may import.
type Task struct {
	Queue    string
	ID       string
	Payload  []byte
	Headers  map[string]string
	At       time.Time
	Delay    time.Duration
	IfExists backend.IfExists
	Repeat   string
}

// Fields are the texts of one task.
type Fields struct {
	Values  map[string]string // by the names in FieldNames
	Headers map[string]string
}

// Task returns the task that f describes. queue and zone are for one that names none, and a
// nil zone refuses a time that needs it.
func (f Fields) Task(queue string, zone *time.Location) (t Task, err error) {
	get := func(name string) string { return strings.TrimSpace(f.Values[name]) }
	id, idErr := f.bytes("id")
	payload, payloadErr := f.bytes("payload")
	t = Task{Queue: cmp.Or(strings.Clone(get("queue")), queue, "default"), ID: string(id), Payload: payload, Headers: f.Headers}
	var atErr, delayErr, existsErr error
	if text := get("at"); text != "" {
		t.At, atErr = ParseTime(text, zone)
	}
	if text := get("delay"); text != "" {
		t.Delay, delayErr = input.ParseDuration(text)
	}
	t.IfExists, existsErr = ParseIfExists(get("if_exists"))
	if err := cmp.Or(idErr, payloadErr, atErr, delayErr, existsErr); err != nil {
		return t, err
	}
	if text := get("repeat"); text != "" {
		if t.Repeat, err = ParseRepeat(strings.Clone(text), zone); err != nil {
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
func WithGivenDelay(t Task) Task {
	if t.Repeat != "" && t.Delay == 0 {
		t.At = time.Now()
	}
	return t
}

// Check refuses a task that no backend would take, and a series with no ID.
func Check(t Task) error {
	if t.Repeat != "" && t.ID == "" {
		return fmt.Errorf("%w id: a series needs one, or declaring it again would start another", backend.ErrInvalid)
	}
	if err := names.Check(t.Queue); err != nil {
		return fmt.Errorf("%w queue: %w", backend.ErrInvalid, err)
	}
	if t.Delay > limits.MaxDelay || time.Until(t.At) > limits.MaxDelay {
		return fmt.Errorf("%w time: it is due further ahead than the limit of 10 years", backend.ErrInvalid)
	}
	return limits.Check(backend.Record{ID: t.ID, Payload: t.Payload, Headers: t.Headers})
}

func (f Fields) bytes(name string) ([]byte, error) {
	text, encoded := f.Values[name], strings.TrimSpace(f.Values[name+"_base64"])
	switch {
	case !utf8.ValidString(text):
		return nil, ErrEncoding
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

// Cause returns an error's text for a caller who makes an ErrInvalid of it, as only some already are.
func Cause(err error) string { return strings.TrimPrefix(err.Error(), backend.ErrInvalid.Error()+" ") }

// ParseIfExists reads replace, keep or nothing.
func ParseIfExists(text string) (backend.IfExists, error) {
	choice, ok := map[string]backend.IfExists{"": 0, "replace": backend.Replace, "keep": backend.Keep}[input.FoldName(text)]
	if !ok {
		return 0, fmt.Errorf("if_exists is %.20q, and must be replace or keep", text)
	}
	return choice, nil
}
