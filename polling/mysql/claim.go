package mysql

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tarry-go/tarry/internal/retry"
	"github.com/tarry-go/tarry/polling/internal/scanner"
)

// No session of MySQL's can commit without waiting for the disk. But a server that has been
// sent a whole transaction returns the rows before it commits, and needs nothing more of its
// client. So tasks start then. If that commit fails they are cancelled, and run again.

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
		lost := make(chan struct{})
		var ended func() // set once the rows have been returned
		err := s.use(call, s.upkeep, s.transaction, func(ses *session) error {
			if ended != nil {
				return errRowsTaken
			}
			rows = nil
			addClaim(ses, queue, c, func(row scanner.Row) {
				row.Lost = lost
				rows = append(rows, row)
			})
			ses.afterResults = func() {
				// In a cluster a commit fails whenever another node has claimed the same row.
				if len(rows) > 0 && s.cluster == "" && !s.commits.failing.Load() {
					ended = s.commits.add(queue, c.Token)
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
			close(lost)
			s.config.Logger.Warn("tarry: a claim may not have been committed, so its handlers are cancelled", "queue", queue, "tasks", len(rows), "error", err)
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
	pending []*commit
}

type commit struct {
	queue string
	token int64
	ended chan struct{}
}

func (cs *commits) add(queue string, token int64) (ended func()) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	c := &commit{queue, token, make(chan struct{})}
	cs.pending = append(cs.pending, c)
	return func() {
		cs.mu.Lock()
		defer cs.mu.Unlock()
		cs.pending = slices.DeleteFunc(cs.pending, func(other *commit) bool { return other == c })
		close(c.ended)
	}
}

func (cs *commits) await(ctx context.Context, matters func(*commit) bool) {
	cs.mu.Lock()
	pending := slices.Clone(cs.pending)
	cs.mu.Unlock()
	for _, c := range pending {
		if matters(c) {
			select {
			case <-c.ended:
			case <-ctx.Done():
			}
		}
	}
}

// awaitThoseOf waits for the claims that some changes name, which would otherwise seem stale.
func (cs *commits) awaitThoseOf(ctx context.Context, changes []scanner.Change) {
	cs.await(ctx, func(c *commit) bool {
		return slices.ContainsFunc(changes, func(change scanner.Change) bool { return change.Token == c.token })
	})
}

// awaitIn lets a call see that the tasks of a queue, or with "" of any, are running. It gives
// up on a connection that has stalled.
func (cs *commits) awaitIn(ctx context.Context, queue string) {
	ctx, cancel := context.WithTimeout(ctx, 250*time.Millisecond)
	defer cancel()
	cs.await(ctx, func(c *commit) bool { return queue == "" || c.queue == queue })
}
