package tarry

import (
	"errors"
	"fmt"
	"time"

	"github.com/tarry-go/tarry/backend"
)

// Capabilities are the promises that a backend makes beyond those that all of
// them keep. Asking for one that is absent is [ErrUnsupported].
type Capabilities = backend.Capabilities

// The backends that an ErrUnsupported points to.
const (
	haveDurable       = "every backend but memory"
	haveCancel        = "memory, polling, redisexpiry and kafkawheel, and by rabbitdlx and rocketlevels with journal=true"
	haveListing       = "memory, polling, redisexpiry and kafkawheel"
	haveNoTimeLimit   = "memory, polling, redisexpiry and kafkawheel"
	haveExactCancel   = "memory, polling and redisexpiry"
	haveTransactional = "polling (SQLite, PostgreSQL and MySQL)"
)

// require reports everything in want that the backend lacks.
func require(info backend.Info, want Capabilities) error {
	has := info.Capabilities
	var errs []error
	check := func(lacking bool, capability, offeredBy string) {
		if lacking {
			errs = append(errs, fmt.Errorf("%w: %s lacks %s, which is offered by %s", ErrUnsupported, info.Name, capability, offeredBy))
		}
	}
	check(want.Durable && !has.Durable, "Durable", haveDurable)
	check(want.Cancel && !has.Cancel, "Cancel", haveCancel)
	check(want.Replace && !has.Replace, "Replace", haveCancel)
	check(want.ExactCancel && !has.ExactCancel, "ExactCancel (and so Keep)", haveExactCancel)
	check(want.Transactional && !has.Transactional, "Transactional", haveTransactional)
	if exceeds(want.Retention, has.Retention) {
		check(true, fmt.Sprintf("a Retention over %v", has.Retention), haveNoTimeLimit)
	}
	if exceeds(want.MaxHandlerTime, has.MaxHandlerTime) {
		check(true, fmt.Sprintf("a MaxHandlerTime over %v", has.MaxHandlerTime), haveNoTimeLimit)
	}
	return errors.Join(errs...)
}

// exceeds compares d with a limit in which zero means none.
func exceeds(d, limit time.Duration) bool { return limit > 0 && d > limit }
