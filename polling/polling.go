// Package polling holds what tarry's SQL backends share. Import the package for
// your database: polling/sqlite, polling/postgres or polling/mysql.
//
// Tasks are rows. One indexed scan tells a worker when the earliest is due; it
// sleeps until exactly then, and claims what is due in one statement. No
// transaction is open while a handler runs.
//
// # Guarantees
//
// Durable, Cancel, Replace, ExactCancel and Transactional.
package polling

import (
	"time"

	"github.com/tarry-go/tarry/backend"
)

// DefaultInterval is the scan period that a zero Config stands for.
const DefaultInterval = time.Second

// Config configures a SQL backend that is built from the caller's own pool.
// The zero value has the defaults of a URL with no parameters.
type Config struct {
	backend.Config

	// Interval is the longest that a worker goes without a scan. It bounds how
	// soon another process's task is noticed when no quicker signal works. A
	// task that has been noticed starts on time whatever the interval.
	Interval time.Duration
}
