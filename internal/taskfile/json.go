package taskfile

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/tarry-go/tarry/internal/spelling"
)

// readJSON returns the line at which it stopped.
func readJSON(text *bufio.Reader, each func(fields) error) (line int, err error) {
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, maxLine)
	for line = 1; lines.Scan(); line++ {
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		f, err := jsonFields(lines.Bytes())
		if err == nil {
			err = each(f)
		}
		if err != nil {
			return line, err
		}
	}
	return line, lines.Err()
}

func jsonFields(line []byte) (f fields, err error) {
	var object map[string]json.RawMessage
	if !utf8.Valid(line) {
		return f, errEncoding
	}
	if err := json.Unmarshal(line, &object); err != nil || object == nil {
		return f, fmt.Errorf("each line must be one whole JSON object (jq -c '.[]' makes those of an array): %w", cmp.Or(err, errors.New("it is null")))
	}
	f.values = map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		name, err := spelling.Match("key", key, fieldNames)
		if err != nil {
			return f, err
		}
		if _, twice := f.values[name]; twice {
			return f, fmt.Errorf("it has %s twice", name)
		}
		if f.values[name] = jsonText(object[key]); name == "headers" {
			if f.headers, err = parseHeaders(f.values[name]); err != nil {
				return f, err
			}
		}
	}
	return f, nil
}

// jsonText returns a string's value, and any other JSON as compact text.
func jsonText(raw json.RawMessage) string {
	var text string
	if json.Unmarshal(raw, &text) == nil {
		return text
	}
	var compact bytes.Buffer
	_ = json.Compact(&compact, raw) // it has been parsed once already
	return compact.String()
}

func parseHeaders(text string) (headers map[string]string, err error) {
	var object map[string]json.RawMessage
	if text != "" && json.Unmarshal([]byte(text), &object) != nil {
		return nil, errors.New("headers must be a JSON object")
	}
	headers = map[string]string{}
	for name, value := range object {
		headers[name] = jsonText(value)
	}
	return headers, nil
}
