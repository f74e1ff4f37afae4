package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/internal/limits"
	"github.com/tarry-go/tarry/internal/taskspec"
	"github.com/tarry-go/tarry/web/internal/problem"
)

// MaxBody is in bytes. It has room for the largest payload with every byte escaped.
const MaxBody = 16 << 20

// ErrTooLarge is the answer to a body of over MaxBody.
var ErrTooLarge = problem.StatusError{
	Status: http.StatusRequestEntityTooLarge, Code: "too_large",
	Message: fmt.Sprintf("the body is over the limit of %d MiB; send smaller batches", MaxBody>>20),
}

// readTasks reads one JSON object, an array of them, or one after another as in a task file.
func readTasks(w http.ResponseWriter, r *http.Request) (tasks []tarry.Task, isBatch bool, err error) {
	body, err := readBody(w, r)
	if err != nil {
		return nil, false, err
	}
	decoder, isArray := json.NewDecoder(bytes.NewReader(body)), bytes.HasPrefix(body, []byte("["))
	if isArray {
		_, _ = decoder.Token() // it is there
	}
	for decoder.More() {
		if len(tasks) == limits.MaxBatch { // ScheduleBatch would refuse it only when all had been read
			return nil, false, invalid("batch: it has more than the limit of %d tasks", limits.MaxBatch)
		}
		task, err := decodeTask(decoder, queueOf(r))
		if err != nil && (isArray || len(tasks) > 0) {
			return nil, false, invalid("task at index %d: %s", len(tasks), taskspec.Cause(err))
		} else if err != nil {
			return nil, false, invalid("task: %s", taskspec.Cause(err))
		}
		tasks = append(tasks, task)
	}
	if isArray {
		if _, err := decoder.Token(); err != nil {
			return nil, false, invalid("body: the array does not end: %v", err)
		}
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, false, invalid("body: something other than a task follows byte %d", decoder.InputOffset())
	}
	isBatch = isArray || len(tasks) > 1 || strings.HasPrefix(r.Header.Get("Content-Type"), "application/x-ndjson")
	if !isBatch && len(tasks) == 0 {
		return nil, false, invalid("body: it is empty; a task with no fields is {}")
	}
	return tasks, isBatch, nil
}

// readBody drops a byte order mark, and decodes UTF-16 that has one, as a saved file may.
func readBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, MaxBody))
	if err == nil {
		body, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), body)
	}
	switch _, tooLarge := errors.AsType[*http.MaxBytesError](err); {
	case tooLarge:
		return nil, ErrTooLarge
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, problem.StatusError{Status: http.StatusRequestTimeout, Code: "timeout", Message: "the body came too slowly"}
	case err != nil:
		return nil, invalid("body: %v", err)
	case !utf8.Valid(body):
		return nil, invalid("body: it is not UTF-8; other bytes go in id_base64 or payload_base64")
	}
	return bytes.TrimSpace(body), nil
}

func decodeTask(decoder *json.Decoder, queue string) (tarry.Task, error) {
	var object taskspec.Object
	err := decoder.Decode(&object)
	if other, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return tarry.Task{}, fmt.Errorf("%w, but a JSON %s", taskspec.ErrNoObject, other.Value)
	} else if err != nil {
		return tarry.Task{}, fmt.Errorf("it is not JSON: %w", err)
	}
	fields, err := object.Fields(func(string) bool { return false })
	if err != nil {
		return tarry.Task{}, err
	}
	task, err := fields.Task(queue, nil)
	if err == nil && task.Queue != queue {
		err = fmt.Errorf("its queue is %q, and the path's is %.64q", task.Queue, queue)
	}
	return tarry.Task(task), err
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w %s", tarry.ErrInvalid, fmt.Sprintf(format, args...))
}
