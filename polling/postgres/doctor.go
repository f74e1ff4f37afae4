package postgres

import (
	"context"
	"fmt"
	"time"

	"github.com/tarry-go/tarry/backend/doctor"
)

func (s *store) Examine(ctx context.Context) ([]doctor.Finding, error) {
	var version, fsync, commit string
	var writable bool
	var now time.Time
	sent := time.Now()
	err := s.pool.QueryRow(ctx, `SELECT current_setting('server_version'), current_setting('fsync'), current_setting('synchronous_commit'),
		clock_timestamp(), `+isWritable).Scan(&version, &fsync, &commit, &now, &writable)
	if err != nil {
		return nil, err
	}
	findings := []doctor.Finding{
		doctor.Version("PostgreSQL", version, "12"),
		doctor.Check("writer", fmt.Sprintf("read_only=%t", !writable), writable, doctor.Failure, "connect to the primary"),
		doctor.Check("persistence", "fsync="+fsync, fsync == "on", doctor.Failure, "turn it on, or a power cut loses acknowledged tasks"),
		doctor.Check("sync", "synchronous_commit="+commit, commit != "off", doctor.Warning,
			"tarry turns it on for its own writes, but a crash can lose a transaction of yours with the tasks in it"),
		doctor.Check("schema", fmt.Sprintf("other roles' schemas with this namespace's tables: %q", s.otherSchemas), len(s.otherSchemas) == 0, doctor.Warning,
			"give producers and workers the same search_path, or each sees only its own tasks"),
		doctor.Check("notifications", fmt.Sprintf("listen=%t", s.listens), s.listens, doctor.Warning,
			"connect workers without a pooler, or another process's short delay waits for a scan"),
		doctor.Skew(now, sent),
	}
	if s.exists {
		findings = append(findings, s.errorColumn.Finding(s.expand(addErrorColumn)))
	}
	return findings, nil
}
