package taskspec

import (
	"encoding/base64"
	"time"
	"unicode/utf8"

	"github.com/tarry-go/tarry/backend"
)

// A View is a task in JSON, as a task file has it. Bytes that are not UTF-8
// go in base64.
type View struct {
	Queue         string            `json:"queue"`
	ID            string            `json:"id,omitempty"`
	IDBase64      []byte            `json:"id_base64,omitempty"`
	At            time.Time         `json:"at,omitzero"`
	Delay         string            `json:"delay,omitempty"`
	Repeat        string            `json:"repeat,omitempty"`
	Payload       string            `json:"payload,omitempty"`
	PayloadBase64 []byte            `json:"payload_base64,omitempty"`
	Headers       map[string]string `json:"headers,omitempty"`
	HeadersBase64 map[string][]byte `json:"headers_base64,omitempty"`
	IfExists      string            `json:"if_exists,omitempty"`

	// ParseJSON knows these, in order to pass over them.
	State       string      `json:"state,omitempty"`
	Undecodable bool        `json:"undecodable,omitempty"`
	Attempt     int         `json:"attempt,omitempty"`
	Key         string      `json:"key,omitempty"`
	DiedAt      time.Time   `json:"died_at,omitzero"`
	Reason      string      `json:"reason,omitempty"`
	LastError   string      `json:"last_error,omitempty"`
	Next        []time.Time `json:"next,omitempty"`
}

var ifExistsNames = map[backend.IfExists]string{backend.Replace: "replace", backend.Keep: "keep"}

// ViewOf returns what it takes to schedule t again.
func ViewOf(t Task) View {
	v := View{
		Queue: t.Queue, ID: t.ID, At: t.At.UTC(), Repeat: t.Repeat, Payload: string(t.Payload),
		Headers: map[string]string{}, HeadersBase64: map[string][]byte{}, IfExists: ifExistsNames[t.IfExists],
	}
	if t.Delay != 0 {
		v.Delay = t.Delay.String()
	}
	if !utf8.ValidString(t.ID) {
		v.ID, v.IDBase64 = "", []byte(t.ID)
	}
	if !utf8.Valid(t.Payload) {
		v.Payload, v.PayloadBase64 = "", t.Payload
	}
	for name, value := range t.Headers {
		if utf8.ValidString(name) && utf8.ValidString(value) {
			v.Headers[name] = value
		} else {
			v.HeadersBase64[base64.StdEncoding.EncodeToString([]byte(name))] = []byte(value)
		}
	}
	return v
}

// State returns the name that listings have for a live task's state.
func State(running bool, decodeErr error) string {
	switch {
	case decodeErr != nil:
		return "undecodable"
	case running:
		return "running"
	}
	return "pending"
}
