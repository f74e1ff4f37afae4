package mysql

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/tarry-go/tarry/backend/doctor"
)

func (s *store) Examine(ctx context.Context) ([]doctor.Finding, error) {
	var version, flush, format, syncBinlog string
	var logging, writable bool
	var now int64
	sent := time.Now()
	err := s.Query(ctx, "SELECT VERSION(), @@innodb_flush_log_at_trx_commit, @@binlog_format, @@sync_binlog, @@log_bin, {now}, "+isWritable,
		nil, []any{&version, &flush, &format, &syncBinlog, &logging, &now, &writable}, func() {})
	if err != nil {
		return nil, err
	}
	product, least := "MySQL", "8.0"
	if strings.Contains(version, "MariaDB") {
		product, least = "MariaDB", "10.6"
	}
	findings := []doctor.Finding{
		doctor.Version(product, version, least),
		doctor.Check("writer", fmt.Sprintf("read_only=%t", !writable), writable, doctor.Failure, "connect to the primary"),
		doctor.Check("persistence", "innodb_flush_log_at_trx_commit="+flush, flush == "1" || flush == "3", doctor.Failure,
			"set it to 1, or a crash loses acknowledged tasks"),
		doctor.Skew(time.UnixMilli(now), sent),
	}
	if s.exists {
		findings = append(findings, s.errorColumn.Finding(s.expand(addErrorColumn)))
	}
	if !logging {
		return findings, nil
	}
	// Recovery rolls back a transaction that the binary log lacks.
	return append(findings,
		doctor.Check("sync", "log_bin is on, sync_binlog="+syncBinlog, syncBinlog == "1", doctor.Failure, "set sync_binlog to 1, or a power cut loses acknowledged tasks"),
		doctor.Check("binary log", "binlog_format="+format, format != "STATEMENT", doctor.Failure, "set it to ROW or MIXED, or claims fail"),
	), nil
}
