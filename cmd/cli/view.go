package cli

import (
	"encoding/base64"
	"time"
	"unicode/utf8"

	"github.com/tarry-go/tarry"
)

// A taskView is a task in JSON, as a task file has it. Bytes that are not UTF-8
// go in base64.
type taskView struct {
	Queue         string            `json:"queue"`
	ID            string            `json:"id,omitempty"`
	IDBase64      []byte            `json:"id_base64,omitempty"`
	At            time.Time         `json:"at,omitzero"`
	Delay         tarry.Duration    `json:"delay,omitzero"`
	Repeat        string            `json:"repeat,omitempty"`
	Payload       string            `json:"payload,omitempty"`
	PayloadBase64 []byte            `json:"payload_base64,omitempty"`
	Headers       map[string]string `json:"headers,omitempty"`
	HeadersBase64 map[string][]byte `json:"headers_base64,omitempty"`
	IfExists      string            `json:"if_exists,omitempty"`

	// The taskfile package knows these, in order to pass over them.
	State       string      `json:"state,omitempty"`
	Undecodable bool        `json:"undecodable,omitempty"`
	Attempt     int         `json:"attempt,omitempty"`
	Key         string      `json:"key,omitempty"`
	DiedAt      time.Time   `json:"died_at,omitzero"`
	Reason      string      `json:"reason,omitempty"`
	LastError   string      `json:"last_error,omitempty"`
	Next        []time.Time `json:"next,omitempty"`
}

var ifExistsNames = map[tarry.IfExists]string{tarry.Replace: "replace", tarry.Keep: "keep"}

func viewOf(t tarry.Task) taskView {
	v := taskView{
		Queue: t.Queue, ID: t.ID, At: t.At.UTC(), Delay: tarry.Duration(t.Delay), Repeat: t.Repeat, Payload: string(t.Payload),
		Headers: map[string]string{}, HeadersBase64: map[string][]byte{}, IfExists: ifExistsNames[t.IfExists],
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

func plannedView(t tarry.Task) taskView {
	v := viewOf(t)
	v.Next = plannedTimes(t)
	return v
}

func storedView(t tarry.StoredTask) taskView {
	v := viewOf(t.Task)
	v.State, v.Undecodable, v.Attempt, v.LastError = "pending", t.Err != nil, t.Attempt, t.LastError
	switch {
	case v.Undecodable:
		v.State = "undecodable"
	case t.Running:
		v.State = "running"
	}
	return v
}

func deadView(t tarry.DeadTask, state string) taskView {
	v := viewOf(t.Task)
	v.State, v.Undecodable, v.Attempt = state, t.Err != nil, t.Attempt
	v.Key, v.DiedAt, v.Reason = t.Key, t.DiedAt.UTC(), t.Reason
	return v
}
