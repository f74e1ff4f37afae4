// Package problem says in HTTP's terms what has gone wrong.
package problem

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/tarry-go/tarry"
)

// A StatusError is why a request has failed.
type StatusError struct {
	Status  int    `json:"-"`
	Code    string `json:"code"`
	Message string `json:"error"`
}

func (p StatusError) Error() string { return p.Message }

// ErrReadOnly refuses a change.
var ErrReadOnly = StatusError{http.StatusForbidden, "forbidden", "this server is read-only"}

// CodeUnknown is the code of a write that may yet take effect.
const CodeUnknown = "unknown"

var definite = []struct {
	err    error
	status int
	code   string
}{
	{tarry.ErrInvalid, http.StatusBadRequest, "invalid"},
	{tarry.ErrNotFound, http.StatusNotFound, "not_found"},
	{tarry.ErrExists, http.StatusConflict, "exists"},
	{tarry.ErrRunning, http.StatusConflict, "running"},
	{tarry.ErrUnsupported, http.StatusNotImplemented, "unsupported"},
	{tarry.ErrClosed, http.StatusServiceUnavailable, "unavailable"},
}

// OfRead describes the error of a call that changes nothing.
func OfRead(err error) StatusError {
	if p, ok := ofDefinite(err); ok {
		return p
	}
	return StatusError{http.StatusServiceUnavailable, "unavailable", Message(err)}
}

// OfWrite describes the error of a call that may have changed something.
func OfWrite(err error) StatusError {
	if p, ok := ofDefinite(err); ok {
		return p
	}
	return StatusError{http.StatusGatewayTimeout, CodeUnknown, "unknown, and may yet take effect: " + Message(err)}
}

func ofDefinite(err error) (StatusError, bool) {
	if p, ok := errors.AsType[StatusError](err); ok {
		return p, true
	}
	for _, known := range definite {
		if errors.Is(err, known.err) {
			return StatusError{known.status, known.code, Message(err)}, true
		}
	}
	return StatusError{}, false
}

// Message returns an error's text, fit to show.
func Message(err error) string { return Redact(strings.TrimPrefix(err.Error(), "tarry: ")) }

// Write answers with p, as JSON.
func (p StatusError) Write(w http.ResponseWriter) { WriteJSON(w, p.Status, p) }

// WriteJSON answers with any body.
func WriteJSON[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false) // or a retry of markup would be several times its request
	_ = encoder.Encode(body)     // it fails only if the client has gone
}
