package mysql

import (
	"context"
	"slices"
	"strings"

	"github.com/tarry-go/tarry/polling/internal/scanner"
)

// A claim names a row as one worker holds it.
type claim struct {
	id    string
	token int64
}

func claimOf(c scanner.Change) claim { return claim{string(c.ID), c.Token} }

func idOf(c scanner.Change) []byte { return c.ID }

// Settle first locks the rows that it can, since UPDATE and DELETE would wait for
// the others. Each statement takes the whole batch.
func (s *store) Settle(ctx context.Context, queue string, kind scanner.Kind, changes []scanner.Change) (misses map[int]scanner.Miss, err error) {
	s.commits.awaitThoseOf(ctx, changes)
	err = s.use(ctx, s.upkeep, s.transaction, func(ses *session) error {
		suffix := " FOR UPDATE SKIP LOCKED"
		if kind == scanner.Reclaim {
			suffix = " AND lease_until <= {now}" + suffix
		}
		held, err := readClaims(ctx, ses, queue, changes, suffix)
		if err != nil {
			return err
		}
		var mine, missed []scanner.Change
		for _, c := range changes {
			if held[claimOf(c)] {
				mine = append(mine, c)
			} else {
				missed = append(missed, c)
			}
		}
		misses = nil
		if len(missed) > 0 {
			if misses, err = s.explainMisses(ctx, ses, queue, changes, missed, held); err != nil {
				return err
			}
		}
		s.apply(ses, queue, kind, mine)
		return nil
	})
	if s.Classify(err) == scanner.LockTimeout {
		s.recentLock.Note()
	}
	return misses, err
}

func readClaims(ctx context.Context, ses *session, queue string, changes []scanner.Change, suffix string) (map[claim]bool, error) {
	found := make(map[claim]bool, len(changes))
	var c claim
	where, args := whereIDs(queue, changes, idOf)
	err := ses.query(ctx, "SELECT id, token FROM "+byKey+where+suffix, args, []any{&c.id, &c.token}, func() { found[c] = true })
	return found, err
}

// explainMisses reads without locking: a claim that is still there was skipped.
func (s *store) explainMisses(ctx context.Context, ses *session, queue string, changes, missed []scanner.Change, held map[claim]bool) (map[int]scanner.Miss, error) {
	stored, err := readClaims(ctx, ses, queue, missed, "")
	misses := map[int]scanner.Miss{}
	for i, c := range changes {
		switch key := claimOf(c); {
		case held[key]:
		case stored[key]:
			misses[i] = scanner.Locked
			s.recentLock.Note()
		default:
			misses[i] = scanner.Stale
		}
	}
	return misses, err
}

// apply changes rows that the session has locked.
func (s *store) apply(ses *session, queue string, kind scanner.Kind, changes []scanner.Change) {
	where, ids := whereIDs(queue, changes, idOf)
	switch kind {
	case scanner.Extend:
		ses.add("UPDATE "+byKey+" SET lease_until = {now} + {lease}"+where, ids...)
	case scanner.Reclaim:
		ses.add("UPDATE "+byKey+" SET "+s.errorColumn.Assign("NULL")+"token = 0, lease_until = 0, attempt = attempt + 1"+where, ids...)
	case scanner.Requeue:
		due, dues := byID(changes, func(c scanner.Change) int64 { return c.Due })
		first, firsts := byID(changes, func(c scanner.Change) int64 { return c.First })
		attempt, attempts := byID(changes, func(c scanner.Change) int64 { return c.Attempt })
		failure, failures := s.lastErrors(changes)
		ses.add("UPDATE "+byKey+" SET "+s.errorColumn.Assign(failure)+"token = 0, lease_until = 0, due_at = "+due+", first_at = "+first+", attempt = "+attempt+where,
			slices.Concat(failures, dues, firsts, attempts, ids)...)
	case scanner.MarkDead:
		reason, reasons := byID(changes, func(c scanner.Change) []byte { return []byte(c.Reason) })
		ses.add(`INSERT INTO {dead} (queue, id, due_at, first_at, attempt, died_at, reason, headers, payload)
			SELECT queue, id, due_at, first_at, attempt, {now}, `+reason+`, headers, payload FROM `+byKey+where+" FOR UPDATE SKIP LOCKED", append(reasons, ids...)...)
		fallthrough
	case scanner.Remove, scanner.Withdraw:
		if !s.recentLock.Seen() {
			ses.add("DELETE {tasks} FROM "+byKey+where, ids...)
			return
		}
		// Given most of a queue's IDs, the server reads the whole queue. An UPDATE
		// then passes over locked rows that do not match, but a DELETE waits for
		// them. So the rows are first moved to a corner of the index of their own.
		corner := randomMark()
		ses.add("UPDATE "+byKey+" SET lease_until = ?"+where, append([]any{corner}, ids...)...)
		ses.add("DELETE {tasks} FROM "+byDue+" WHERE queue = ? AND lease_until = ?", []byte(queue), corner)
	}
}

// lastErrors is byID for the changes' errors, if any is to be stored.
func (s *store) lastErrors(changes []scanner.Change) (expression string, args []any) {
	if !bool(s.errorColumn) || !slices.ContainsFunc(changes, func(c scanner.Change) bool { return c.LastError != nil }) {
		return "NULL", nil
	}
	return byID(changes, func(c scanner.Change) []byte { return c.LastError })
}

// byID returns an expression that has each change's value in that change's row. It
// is a binary search, since a CASE would compare each row with every ID.
func byID[Value int64 | []byte](changes []scanner.Change, value func(scanner.Change) Value) (expression string, args []any) {
	var text strings.Builder
	var search func(changes []scanner.Change)
	search = func(changes []scanner.Change) {
		half := len(changes) / 2
		if half == 0 {
			text.WriteString("?")
			args = append(args, value(changes[0]))
			return
		}
		text.WriteString("IF(id < ?, ")
		args = append(args, changes[half].ID)
		search(changes[:half])
		text.WriteString(", ")
		search(changes[half:])
		text.WriteString(")")
	}
	if len(changes) == 0 {
		return "0", nil
	}
	search(changes)
	return text.String(), args
}
