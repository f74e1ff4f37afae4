package mysql

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tarry-go/tarry/internal/retry"
	"github.com/tarry-go/tarry/polling/internal/scanner"
)

// No session of MySQL's can commit without waiting for the disk. But a server that has been
// sent a whole transaction returns the rows before it commits, and needs nothing more of its
// client. So tasks start then. Losing that commit can only repeat them.

var errRowsTaken = errors.New("the server became read-only before the commit")

// Claim is one round trip, and where it can, returns before the end of that.
func (s *store) Claim(ctx context.Context, queue string, c scanner.Claim) ([]scanner.Row, error) {
	call, cancel := context.WithTimeout(context.WithoutCancel(ctx), retry.CallTimeout)
	defer context.AfterFunc(ctx, cancel)()
	type answer struct {
		rows []scanner.Row
		err  error
	}
	answered := make(chan answer, 1)
	s.commits.running.Go(func() {
		defer cancel()
		var rows []scanner.Row
		var ended func() // set once the rows have been returned
		err := s.use(call, s.upkeep, s.transaction, func(ses *session) error {
			if ended != nil {
				return errRowsTaken
			}
			rows = nil
			addClaim(ses, queue, c, func(row scanner.Row) { rows = append(rows, row) })
			ses.afterResults = func() {
				// In a cluster a commit fails whenever another node has claimed the same row.
				if len(rows) > 0 && s.cluster == "" && !s.commits.failing.Load() {
					ended = s.commits.add(c.Token)
					answered <- answer{rows: rows}
				}
			}
			return nil
		})
		if err != nil || len(rows) > 0 {
			s.commits.failing.Store(err != nil)
		}
		if ended == nil {
			answered <- answer{rows, err}
			return
		}
		ended()
		if err != nil {
			s.config.Logger.Warn("tarry: a claim may not have been committed, so its tasks may run twice", "queue", queue, "tasks", len(rows), "error", err)
		}
	})
	a := <-answered
	return a.rows, a.err
}

// addClaim has an UPDATE, which can neither skip locked rows nor return any, join a query
// that does the one. A query for its lease does the other.
func addClaim(ses *session, queue string, c scanner.Claim, each func(scanner.Row)) {
	var row scanner.Row
	ses.add("SET @tarry_until = {now} + {lease}")
	ses.add(`UPDATE (SELECT id FROM `+byDue+` WHERE queue = ? AND lease_until = 0 AND due_at BETWEEN ? AND ?
			ORDER BY due_at LIMIT ? FOR UPDATE SKIP LOCKED) due
		STRAIGHT_JOIN {tasks} t FORCE INDEX (PRIMARY) ON t.queue = ? AND t.id = due.id SET t.lease_until = @tarry_until, t.token = ?`,
		[]byte(queue), c.From, c.To, c.Limit, []byte(queue), c.Token)
	ses.addQuery(`SELECT `+scanner.ClaimColumns+` FROM `+byDue+` WHERE queue = ? AND lease_until = @tarry_until AND token = ? ORDER BY due_at`,
		[]any{[]byte(queue), c.Token}, row.Fields(), func() { each(row) })
}

// commits are those of the claims that have returned early.
type commits struct {
	running sync.WaitGroup
	// failing has claims wait for their commits until one succeeds. A server
	// that can commit nothing would otherwise run its tasks over and over.
	failing atomic.Bool

	mu      sync.Mutex
	byToken map[int64]chan struct{}
}

func (c *commits) add(token int64) (ended func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byToken == nil {
		c.byToken = map[int64]chan struct{}{}
	}
	done := make(chan struct{})
	c.byToken[token] = done
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.byToken, token)
		close(done)
	}
}

func (c *commits) pending() map[int64]chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.byToken)
}

// awaitThoseOf waits for the claims that some changes name, which would otherwise seem stale.
func (c *commits) awaitThoseOf(ctx context.Context, changes []scanner.Change) {
	for token, done := range c.pending() {
		if slices.ContainsFunc(changes, func(c scanner.Change) bool { return c.Token == token }) {
			select {
			case <-done:
			case <-ctx.Done():
			}
		}
	}
}

// awaitAll lets a read see that tasks are running. It gives up on a connection that has stalled.
func (c *commits) awaitAll(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 250*time.Millisecond)
	defer cancel()
	for _, done := range c.pending() {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
}
