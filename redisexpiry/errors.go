package redisexpiry

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/tarry-go/tarry/backend"
)

func describe(doing string, err error) error {
	switch {
	case err == nil:
		return nil
	case isForbidden(err):
		return fmt.Errorf("%w rights: redisexpiry: %s: %w", backend.ErrInvalid, doing, err)
	case isWrongType(err):
		return fmt.Errorf("%w namespace: redisexpiry: %s: another program has one of the queue's keys: %w", backend.ErrInvalid, doing, err)
	case doing == "connect" && (redis.IsAuthError(err) || answerHas(err, "DB index is out of range")):
		return fmt.Errorf("%w credentials or database: %w", backend.ErrInvalid, err)
	}
	return fmt.Errorf("tarry: redisexpiry: %s: %w", doing, err)
}

// answerHas searches the server's answer, since a script's error has the code of
// the command's own in a different place in each version, or not at all.
func answerHas(err error, phrases ...string) bool {
	answer, ok := errors.AsType[redis.Error](err)
	return ok && slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(answer.Error(), phrase) })
}

// isForbidden reports a command or key that the user may not use.
func isForbidden(err error) bool {
	return answerHas(err, "NOPERM", "The user executing the script can't", "ACL failure in script", "command called from")
}

// isRefusal tells a server that will not run a command from one that cannot now.
func isRefusal(err error) bool {
	answer, ok := errors.AsType[redis.Error](err)
	return ok && (isForbidden(err) || strings.HasPrefix(answer.Error(), "ERR ") && !redis.IsMaxClientsError(err))
}

func isWrongType(err error) bool { return answerHas(err, "WRONGTYPE") }

func isFromReplica(err error) bool { return answerHas(err, "READONLY ") }

// isMisrouted reports a Cluster node that lacks some of a call's keys. The call
// has changed nothing.
func isMisrouted(err error) bool {
	_, moved := redis.IsMovedError(err)
	_, ask := redis.IsAskError(err)
	return moved || ask || redis.IsTryAgainError(err) || answerHas(err, "non local key")
}
