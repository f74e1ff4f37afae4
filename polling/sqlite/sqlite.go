// Package sqlite keeps tasks in a SQLite file, through modernc.org/sqlite, which
// needs no cgo. It creates the file and its tables, and may share the file with
// an application's own tables and with other processes. Within one process, only
// one driver may open the file: if yours is another, pass its pool to [New].
//
// # URL
//
//	sqlite:tasks.db
//	sqlite:///var/lib/shop/tasks.db?interval=1s
//
// interval is [polling.Config.Interval]. Parameters that are not tarry's, such
// as _pragma, go to the driver.
//
// # Guarantees
//
// Durable, Cancel, Replace, ExactCancel and Transactional. A write is synced to
// disk before it is acknowledged.
//
// # Limits
//
// The file is put in WAL mode, so every process must be on one host, and the
// file on a local disk. SQLite has one writer: while a transaction of yours
// holds the write lock, no task starts and a Schedule outside it waits.
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/polling"
	"github.com/tarry-go/tarry/polling/internal/scanner"
)

func init() { scanner.Register(open, []string{"sqlite"}) }

// New returns a backend over the caller's pool, of any SQLite driver, which it does
// not close. Give the pool journal_mode=WAL. While workers run they keep one of its
// connections. If it has fewer than three they cannot, so they wait for one as
// handlers do, and notice another connection's task only at the next scan.
func New(ctx context.Context, db *sql.DB, config polling.Config) (backend.Backend, error) {
	if db == nil {
		return nil, fmt.Errorf("%w db: it is nil", backend.ErrInvalid)
	}
	config, err := scanner.Resolve(config)
	if err != nil {
		return nil, err
	}
	s := newStore(db, db, config)
	s.reserve = scanner.ReserveIn(db)
	if err := s.start(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("tarry: sqlite: %w", err), s.Close())
	}
	return scanner.New("sqlite", s, config), nil
}

// DDL returns the statements that create a namespace's tables, for those who
// run their own migrations. "" is the default namespace.
func DDL(namespace string) (string, error) { return migrations.Script(namespace) }

func open(ctx context.Context, src backend.Source, config polling.Config) (backend.Backend, error) {
	path, query, err := parseURL(src.URL)
	if err != nil {
		return nil, err
	}
	if err := checkPath(path, config.NoCreate); err != nil {
		return nil, err
	}
	if other := otherDriver(); other != "" {
		config.Logger.Warn("tarry: this program has another SQLite driver, which must never open the file; "+twoDrivers, "driver", other, "file", path)
	}
	s, err := openFile(path, query, config)
	if err != nil {
		return nil, err
	}
	if err := s.start(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("tarry: sqlite: open %s: %w", path, err), s.Close())
	}
	return scanner.New("sqlite", s, config), nil
}

// twoDrivers explains a hazard of POSIX locks, which belong to a process.
const twoDrivers = "two copies of SQLite in one process ignore each other's locks and can corrupt it, so give your own pool to sqlite.New"

// otherDriver returns the name of a registered driver that is not modernc's, or "".
func otherDriver() string {
	for _, name := range sql.Drivers() {
		if name == "sqlite3" || name == "libsql" || name == "sqlcipher" {
			return name
		}
	}
	return ""
}

func parseURL(rawURL string) (path, query string, err error) {
	location, query, _ := strings.Cut(strings.TrimPrefix(rawURL, "sqlite:"), "?")
	path, err = url.PathUnescape(strings.TrimPrefix(location, "//"))
	switch {
	case err != nil:
		return "", "", fmt.Errorf("%w URL: the path has a malformed percent escape; write %% as %%25", backend.ErrInvalid)
	case path == "":
		return "", "", fmt.Errorf("%w URL: it needs a file, as in sqlite:tasks.db", backend.ErrInvalid)
	case path == ":memory:" || strings.Contains(query, "mode=memory"):
		return "", "", fmt.Errorf("%w URL: a SQLite database in memory is not durable; use memory://", backend.ErrInvalid)
	}
	if len(path) > 1 && filepath.VolumeName(path[1:]) != "" {
		path = strings.TrimPrefix(path, "/") // sqlite:///C:/tasks.db
	}
	// Connections are opened later too, perhaps from another working directory.
	path, err = filepath.Abs(path)
	return path, query, err
}

// checkPath catches what SQLite would report badly or overwrite. It must not
// open the file: closing it would drop every lock that the process has on it.
func checkPath(path string, mustExist bool) error {
	const smallestPage = 512
	if dir, err := os.Stat(filepath.Dir(path)); err != nil || !dir.IsDir() {
		return fmt.Errorf("%w URL: there is no directory %s", backend.ErrInvalid, filepath.Dir(path))
	}
	file, err := os.Stat(path)
	if mustExist && errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: there is no file %s", backend.ErrNotFound, path)
	}
	if err == nil && (!file.Mode().IsRegular() || 0 < file.Size() && file.Size() < smallestPage) {
		return fmt.Errorf("%w database: %s is not a SQLite database", backend.ErrInvalid, path)
	}
	return nil
}

// openFile makes one pool for the single writer and one for readers. Neither
// has a busy timeout: SQLite would sleep through it in long steps, deaf to the
// context, so the scanner repeats a busy call instead.
func openFile(path, query string, config polling.Config) (*store, error) {
	if !setsPragma(query, "wal_autocheckpoint") {
		query += "&" + backstopPragma
	}
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: query}
	writer, writerErr := sql.Open("sqlite", uri.String())
	reader, readerErr := sql.Open("sqlite", uri.String())
	if err := errors.Join(writerErr, readerErr); err != nil {
		return nil, err
	}
	writer.SetMaxOpenConns(1)
	reader.SetMaxOpenConns(4)
	reader.SetMaxIdleConns(4)
	s := newStore(writer, reader, config)
	s.setsJournal = !setsPragma(query, "journal_mode|journal")
	s.setsSync = !setsPragma(query, "synchronous|sync")
	return s, nil
}

// setsPragma reports whether a URL's query has _pragma=NAME(…) or _NAME=…, for one
// of some names, which are apart by "|".
func setsPragma(query, names string) bool {
	query, _ = url.QueryUnescape(query) // the registry has checked it
	return regexp.MustCompile(`(?i)(^|&)(_pragma=\s*(main\.)?|_)(` + names + `)\s*[(=]`).MatchString(query)
}
