package sqlite

import (
	"context"

	"github.com/tarry-go/tarry/backend/doctor"
)

func (s *store) Examine(ctx context.Context) ([]doctor.Finding, error) {
	var version, journal, sync string
	err := s.reader.QueryRowContext(ctx, "SELECT sqlite_version(), journal_mode, synchronous FROM pragma_journal_mode, pragma_synchronous").
		Scan(&version, &journal, &sync)
	if err != nil {
		return nil, err
	}
	findings := []doctor.Finding{
		doctor.Version("SQLite", version, "3.51.3"), // earlier ones can corrupt a WAL database
		doctor.Check("journal", "journal_mode="+journal, journal == "wal", doctor.Warning, "use WAL, or readers and the writer wait for each other"),
		doctor.Check("persistence", "synchronous="+sync, sync >= "2" || !s.owned(), doctor.Failure, "set it to FULL, or a power cut loses acknowledged tasks"),
	}
	if s.exists {
		findings = append(findings, s.errorColumn.Finding(s.expand(addErrorColumn)))
	}
	return findings, nil
}
