package mysql

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/polling/internal/pollingtest"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

var hostile = []string{"autocommit=0", "completion_type=1", "sql_safe_updates=1", "sql_select_limit=1"}

func TestAnAcknowledgementIsTrueWhateverTheSessionsDefaults(t *testing.T) {
	eachServer(t, func(t *testing.T, srv server) {
		url, namespace := tarrytest.Isolate(t, srv.url)
		witness, db := tarrytest.Open(t, url), newPool(t, tarrytest.With(srv.url, hostile...))
		db.SetMaxOpenConns(1)
		for queue, s := range map[string]tarry.Scheduler{"own": tarrytest.Open(t, tarrytest.With(url, hostile...)), "shared": openOn(t, db, namespace)} {
			tarrytest.ScheduleMany(t, s, 3, tarry.Task{Queue: queue, ID: "kept", IfExists: tarry.Keep})
			tarrytest.Must(t, s.Cancel(t.Context(), queue, "kept0"))
			tarrytest.Schedule(t, s, tarry.Task{Queue: queue})
			stats, statsErr := tarry.Stats(t.Context(), witness, queue)
			if listed, _, err := tarry.List(t.Context(), s, queue, tarry.Page{}); stats.Pending != 3 || len(listed) != 3 {
				t.Fatalf("%s: others see %d tasks (%v), and it lists %d (%v); want 3", queue, stats.Pending, statsErr, len(listed), err)
			}
			w := tarrytest.Work(t, s, queue, nil)
			tarrytest.Eventually(t, "the tasks to end", func() bool {
				stats, err := tarry.Stats(t.Context(), witness, queue)
				return err == nil && stats == tarry.QueueStats{}
			})
			tarrytest.Must(t, w.Stop())
		}
		var state string
		tarrytest.Must(t, db.QueryRowContext(t.Context(), "SELECT CONCAT_WS(' ', @@autocommit + 0, @@sql_select_limit, @@innodb_lock_wait_timeout, @@wait_timeout)").Scan(&state))
		if state != "0 1 50 28800" {
			t.Errorf("the caller's session was left with %q", state)
		}
	})
}

// A freezing connection stops sending at its first COMMIT after a claim, and stays
// open, as that of a worker does which is frozen there.
type freezing struct {
	net.Conn
	claiming bool
	frozen   func()
	closed   context.Context
	close    context.CancelFunc
}

func (c *freezing) Write(p []byte) (int, error) {
	c.claiming = c.claiming || bytes.Contains(p, []byte("due_at BETWEEN "))
	if c.claiming && bytes.Contains(p, []byte("COMMIT")) && !bytes.Contains(p, []byte("COMMITTED")) {
		c.frozen()
		<-c.closed.Done()
		return 0, net.ErrClosed
	}
	return c.Conn.Write(p)
}

// Close tells the server nothing.
func (c *freezing) Close() error {
	c.close()
	return nil
}

func TestAFrozenWorkerKeepsNoRowAndCanStop(t *testing.T) {
	eachServer(t, func(t *testing.T, srv server) {
		url, namespace := tarrytest.Isolate(t, srv.url)
		frozen, freeze := context.WithCancel(t.Context())
		defer freeze()
		db := newPool(t, srv.url, func(c *mysql.Config) {
			c.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
				if err := frozen.Err(); err != nil {
					return nil, err
				}
				conn, err := new(net.Dialer).DialContext(ctx, network, address)
				if err != nil {
					return nil, err
				}
				f := &freezing{Conn: conn, frozen: freeze}
				f.closed, f.close = context.WithCancel(t.Context())
				context.AfterFunc(t.Context(), func() { _ = conn.Close() })
				return f, nil
			}
		})
		s := tarrytest.Open(t, url)
		task := tarrytest.Schedule(t, s, tarry.Task{})
		victim := tarrytest.Work(t, openOn(t, db, namespace), "", nil)
		<-frozen.Done()
		stopped := make(chan error, 1)
		go func() { stopped <- victim.Stop() }()
		tarrytest.Work(t, s, "", nil).Await(task.ID, 1)
		tarrytest.Eventually(t, "the frozen worker's Run to return", func() bool { return len(stopped) > 0 })
	})
}

func TestConnectionsToAReaderAreDropped(t *testing.T) {
	const size = 6
	eachServer(t, func(t *testing.T, srv server) {
		_, namespace := tarrytest.Isolate(t, srv.url)
		db := newPool(t, srv.url)
		db.SetMaxIdleConns(size)
		s := openOn(t, db, namespace)
		demote := func() {
			var all, done sync.WaitGroup
			all.Add(size)
			for range size {
				done.Go(func() {
					conn, err := db.Conn(t.Context())
					all.Done()
					all.Wait()
					if err == nil {
						_, err = conn.ExecContext(t.Context(), "SET SESSION TRANSACTION READ ONLY")
						err = errors.Join(err, conn.Close())
					}
					if err != nil {
						t.Error(err)
					}
				})
			}
			done.Wait()
		}
		demote()
		task := tarrytest.Schedule(t, s, tarry.Task{})
		demote()
		tarrytest.Work(t, s, "", nil).Await(task.ID, 1)
	})
}

func TestAReasonThatTheColumnCannotHoldIsEscaped(t *testing.T) {
	eachServer(t, func(t *testing.T, srv server) {
		url, namespace := tarrytest.Isolate(t, srv.url)
		s := tarrytest.Open(t, url)
		exec(t, srv.admin(t), "ALTER TABLE tarry_"+namespace+"_dead MODIFY reason TEXT CHARACTER SET utf8mb3 NOT NULL")
		pollingtest.ExpectEscapedReason(t, s)
	})
}

// A trigger raises Group Replication's error, once on each connection.
func TestAConflictInAReplicationGroupIsRetried(t *testing.T) {
	srv := server{"mysql8", tarrytest.Server(t, "mysql8")}
	url, namespace := tarrytest.Isolate(t, srv.url)
	s := tarrytest.Open(t, url)
	exec(t, srv.admin(t), fmt.Sprintf(`CREATE TRIGGER %s BEFORE INSERT ON tarry_%[1]s_tasks FOR EACH ROW
		IF @met IS NULL THEN SET @met = 1; SIGNAL SQLSTATE '40000' SET MYSQL_ERRNO = 3101; END IF`, namespace))
	tarrytest.Schedule(t, s, tarry.Task{Delay: time.Hour})
}
