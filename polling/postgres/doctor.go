package postgres

import (
	"context"
	"fmt"
	"time"

	"github.com/tarry-go/tarry/internal/doctor"
)

func (s *store) Examine(ctx context.Context) ([]doctor.Finding, error) {
	var version, fsync, commit string
	var now time.Time
	sent := time.Now()
	err := s.pool.QueryRow(ctx, `SELECT current_setting('server_version'), current_setting('fsync'), current_setting('synchronous_commit'), clock_timestamp()`).
		Scan(&version, &fsync, &commit, &now)
	if err != nil {
		return nil, err
	}
	return []doctor.Finding{
		doctor.Version("PostgreSQL", version, "12"),
		doctor.Check("persistence", fmt.Sprintf("fsync=%s, synchronous_commit=%s", fsync, commit), fsync == "on" && commit != "off", doctor.Failure,
			"turn both on, or a crash loses acknowledged tasks"),
		doctor.Check("notifications", fmt.Sprintf("listen=%t", s.listens), s.listens, doctor.Warning,
			"connect workers without a pooler, or another process's short delay waits for a scan"),
		doctor.Skew(now, sent),
	}, nil
}
