package taskspec

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tarry-go/tarry/internal/input"
)

// Listings tell what has become of a task, in keys that scheduling
// has no use for. They are passed over only beside one of its states, since in
// another file a "key" may be meant for the ID.
var (
	listedStates = []string{"pending", "running", "undecodable", "dead", "revived", "discarded"}
	listingKeys  = []string{"state", "attempt", "key", "died_at", "reason", "last_error"}
)

// MaxFields has room for a spreadsheet that saves all of its 16,384 columns.
const MaxFields = 20_000

// These are in ParseJSON's errors.
var (
	ErrManyFields = fmt.Errorf("it has more than the limit of %d cells or keys", MaxFields)
	ErrNoObject   = errors.New("it is no JSON object")
)

// An UnknownKeyError names a key that is none of FieldNames.
type UnknownKeyError struct{ error }

// ParseJSON reads one object, and passes over the keys that are ignored.
func ParseJSON(text []byte, ignored func(key string) bool) (f Fields, err error) {
	if !utf8.Valid(text) {
		return f, ErrEncoding
	}
	if hasTooManyKeys(text) {
		return f, ErrManyFields
	}
	var object Object
	if err := json.Unmarshal(text, &object); err != nil {
		return f, fmt.Errorf("%w: %w", ErrNoObject, err)
	}
	return object.Fields(ignored)
}

// An Object is a task's JSON, which must have been UTF-8.
type Object map[string]json.RawMessage

// Fields is the rest of ParseJSON, for a caller who has decoded a stream.
func (object Object) Fields(ignored func(key string) bool) (f Fields, err error) {
	if object == nil {
		return f, fmt.Errorf("%w: it is null", ErrNoObject)
	} else if len(object) > MaxFields {
		return f, ErrManyFields
	}
	if err := dropListingKeys(object); err != nil {
		return f, err
	}
	f.Values = map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		if ignored(key) {
			continue
		}
		name, err := input.MatchName("key", key, FieldNames)
		if err != nil {
			return f, &UnknownKeyError{err}
		}
		if _, twice := f.Values[name]; twice {
			return f, fmt.Errorf("it has %s twice", name)
		}
		if f.Values[name] = jsonText(object[key]); isMangled(object[key], f.Values[name]) {
			return f, errMangled(name)
		}
	}
	f.Headers, err = ParseHeaders(f.Values)
	return f, err
}

func dropListingKeys(object Object) error {
	_, repeats := object["repeat"]
	if repeats {
		delete(object, "next") // a dry run has it too, and no state
	}
	if state, ok := object["state"]; !ok || !slices.Contains(listedStates, jsonText(state)) {
		return nil
	}
	if _, ok := object["undecodable"]; ok {
		return errors.New("it lists a task that could not be decoded, so its payload is not the one that was scheduled")
	}
	if _, died := object["died_at"]; died && repeats {
		return errors.New(`it lists a dead occurrence, which would take the place of its series; use "tarry dead revive"`)
	}
	for _, key := range listingKeys {
		delete(object, key)
	}
	return nil
}

// hasTooManyKeys counts an object's keys without keeping them.
func hasTooManyKeys(object []byte) bool {
	if bytes.Count(object, []byte(":")) <= MaxFields {
		return false
	}
	decoder := json.NewDecoder(bytes.NewReader(object))
	if start, _ := decoder.Token(); start != json.Delim('{') {
		return false
	}
	for range MaxFields {
		var value json.RawMessage
		if _, err := decoder.Token(); err != nil || decoder.Decode(&value) != nil {
			return false // it has ended, or is malformed
		}
	}
	return decoder.More()
}

// jsonText returns a string's value, and any other JSON as compact text.
func jsonText(raw json.RawMessage) string {
	if raw[0] == '"' && !bytes.ContainsRune(raw, '\\') {
		return string(raw[1 : len(raw)-1]) // which saves three passes over most payloads
	}
	var text string
	if json.Unmarshal(raw, &text) == nil {
		return text
	}
	var compact bytes.Buffer
	_ = json.Compact(&compact, raw) // it has been parsed once already
	return compact.String()
}

// isMangled reports whether decoding has replaced half of a surrogate pair, which is how
// Python writes a byte that is not UTF-8. Two IDs could so become one.
func isMangled(raw json.RawMessage, text string) bool {
	const replacement = "\ufffd"
	n := strings.Count(text, replacement)
	return n > 0 && n > bytes.Count(raw, []byte(replacement))+bytes.Count(bytes.ToLower(raw), []byte(`\ufffd`))
}

func errMangled(field string) error {
	return fmt.Errorf("%s has half of a surrogate pair; bytes that are not UTF-8 go in id_base64, payload_base64 or headers_base64", field)
}

// ParseHeaders reads the fields headers and headers_base64.
func ParseHeaders(values map[string]string) (map[string]string, error) {
	headers, plainErr := parseObject("headers", values["headers"])
	encoded, encodedErr := parseObject("headers_base64", values["headers_base64"])
	if err := cmp.Or(plainErr, encodedErr); err != nil {
		return nil, err
	}
	for encodedName, encodedValue := range encoded {
		name, nameErr := base64.StdEncoding.DecodeString(encodedName)
		value, valueErr := base64.StdEncoding.DecodeString(encodedValue)
		if err := cmp.Or(nameErr, valueErr); err != nil {
			return nil, fmt.Errorf("headers_base64: %w", err)
		}
		headers[string(name)] = string(value)
	}
	return headers, nil
}

func parseObject(field, text string) (map[string]string, error) {
	var object map[string]json.RawMessage
	switch data := []byte(text); {
	case text == "":
	case hasTooManyKeys(data):
		return nil, fmt.Errorf("%s: %w", field, ErrManyFields)
	case json.Unmarshal(data, &object) != nil:
		return nil, fmt.Errorf("%s must be a JSON object", field)
	}
	values := map[string]string{}
	for name, value := range object {
		if values[name] = jsonText(value); isMangled(value, values[name]) {
			return nil, errMangled(field)
		}
	}
	return values, nil
}
