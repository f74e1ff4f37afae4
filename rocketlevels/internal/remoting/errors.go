package remoting

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A Code is the kind of a request, or the status of an answer.
type Code int

// The statuses that callers tell apart.
const (
	Busy         Code = 2 // the request was not carried out
	NoPermission Code = 16
	NoTopic      Code = 17
	NoGroup      Code = 26
	NoQueue      Code = 29 // or another wrong parameter
)

const (
	success         Code = 0
	systemError     Code = 1
	flushTimeout    Code = 10
	noReplica       Code = 11
	replicaTimeout  Code = 12
	nothingNew      Code = 19
	nothingMatching Code = 20
	offsetMoved     Code = 21
	noOffset        Code = 22
)

// An Error is a server's answer to a request that failed.
type Error struct {
	Code   Code
	Remark string
}

// unexplained are the statuses that come with no remark.
var unexplained = map[Code]string{
	flushTimeout:   "it could not flush the message to disk in time",
	noReplica:      "it has no replica",
	replicaTimeout: "no replica took the message in time",
}

func (e *Error) Error() string {
	remark, ok := unexplained[e.Code]
	if !ok {
		remark, _, _ = strings.Cut(e.Remark, "\n") // the rest is a link, or a stack
	}
	return fmt.Sprintf("the server answered with status %d: %s", e.Code, remark)
}

// Is reports whether err is an answer with one of the statuses.
func Is(err error, codes ...Code) bool {
	answer, ok := errors.AsType[*Error](err)
	return ok && slices.Contains(codes, answer.Code)
}
