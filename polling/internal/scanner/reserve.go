package scanner

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"sync"
)

// A Reserve keeps one connection of a caller's pool for workers' upkeep, so that
// handlers which fill the pool cannot starve their own leases. database/sql has no
// way to open another like it. All schedulers on a pool share one Reserve.
type Reserve struct {
	db    *sql.DB
	turn  chan *sql.Conn // holds the connection, or nil, while nobody uses it
	users int            // guarded by the mutex of reserves
}

var reserves = struct {
	sync.Mutex
	byPool map[*sql.DB]*Reserve
}{byPool: map[*sql.DB]*Reserve{}}

// ReserveIn returns the Reserve of a pool. It takes no connection until it is used.
func ReserveIn(db *sql.DB) *Reserve {
	reserves.Lock()
	defer reserves.Unlock()
	r := reserves.byPool[db]
	if r == nil {
		r = &Reserve{db: db, turn: make(chan *sql.Conn, 1)}
		r.turn <- nil
		reserves.byPool[db] = r
	}
	r.users++
	return r
}

// CanKeep reports whether the pool has a connection to spare.
func (r *Reserve) CanKeep() bool { return r.db.Stats().MaxOpenConnections != 1 }

// Use calls f with the connection, one caller at a time. A pool of one gets it back
// after each use, and f may Discard it.
func (r *Reserve) Use(ctx context.Context, f func(*sql.Conn) error) (err error) {
	var conn *sql.Conn
	select {
	case conn = <-r.turn:
		defer func() { r.turn <- conn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if conn == nil {
		if conn, err = r.db.Conn(ctx); err != nil {
			return err
		}
	}
	if err = f(conn); !r.CanKeep() || !isValid(conn) {
		_ = conn.Close() // it fails if it was discarded
		conn = nil
	}
	return err
}

// Close gives the connection back, once its last user has closed.
func (r *Reserve) Close() error {
	reserves.Lock()
	defer reserves.Unlock()
	if r.users--; r.users > 0 {
		return nil
	}
	delete(reserves.byPool, r.db)
	conn := <-r.turn
	if r.turn <- nil; conn == nil {
		return nil
	}
	return conn.Close()
}

func isValid(conn *sql.Conn) bool {
	return conn.Raw(func(driverConn any) error {
		if v, ok := driverConn.(driver.Validator); ok && !v.IsValid() {
			return driver.ErrBadConn
		}
		return nil
	}) == nil
}

// Discard closes a connection, and keeps it out of its pool.
func Discard(conn *sql.Conn) { _ = conn.Raw(func(any) error { return driver.ErrBadConn }) }

// Borrow calls f with a connection of a pool.
func Borrow(ctx context.Context, db *sql.DB, f func(*sql.Conn) error) error {
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	return f(conn)
}

// ErrReadOnly is for a connection whose server has become a reader.
var ErrReadOnly = errors.New("the server is read-only")
