package sqlite

import (
	"context"
	"time"

	"github.com/tarry-go/tarry/internal/alarm"
	"github.com/tarry-go/tarry/internal/retry"
)

// watchPeriod bounds how soon a commit from another connection is noticed. A
// look reads only the WAL's index, which is shared memory.
const watchPeriod = 10 * time.Millisecond

// Watch nudges the workers whenever another connection has committed. It keeps
// one connection, because data_version counts for each on its own.
func (s *store) Watch(ctx context.Context, alarms *alarm.Board) error {
	if limit := s.reader.Stats().MaxOpenConnections; 0 < limit && limit < 3 {
		return nil // the pool cannot spare one
	}
	conn, err := s.reader.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	look := context.WithoutCancel(ctx)
	for seen := int64(-1); ; {
		var version int64
		err := conn.QueryRowContext(look, "PRAGMA data_version").Scan(&version)
		if err != nil && !s.Contended(err) {
			return err
		}
		if err == nil && version != seen {
			seen = version
			alarms.Nudge()
		}
		if err := retry.Sleep(ctx, watchPeriod); err != nil {
			return err
		}
	}
}
