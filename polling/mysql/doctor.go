package mysql

import (
	"context"
	"strings"
	"time"

	"github.com/tarry-go/tarry/internal/doctor"
)

func (s *store) Examine(ctx context.Context) ([]doctor.Finding, error) {
	var version, flush, format string
	var logging bool
	var now int64
	sent := time.Now()
	err := s.db.QueryRowContext(ctx, "SELECT VERSION(), @@innodb_flush_log_at_trx_commit, @@binlog_format, @@log_bin, "+serverNow).
		Scan(&version, &flush, &format, &logging, &now)
	if err != nil {
		return nil, err
	}
	product, least := "MySQL", "8.0"
	if strings.Contains(version, "MariaDB") {
		product, least = "MariaDB", "10.6"
	}
	return []doctor.Finding{
		doctor.Version(product, version, least),
		doctor.Check("persistence", "innodb_flush_log_at_trx_commit="+flush, flush == "1" || flush == "3", doctor.Failure,
			"set it to 1, or a crash loses acknowledged tasks"),
		doctor.Check("binary log", "binlog_format="+format, !logging || format != "STATEMENT", doctor.Failure, "set it to ROW or MIXED, or claims fail"),
		doctor.Skew(time.UnixMilli(now), sent),
	}, nil
}
