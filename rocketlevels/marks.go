package rocketlevels

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"time"

	"github.com/tarry-go/tarry/internal/retry"
	"github.com/tarry-go/tarry/rocketlevels/internal/remoting"
)

// A member that is given a message queue must wait until the last owner has saved
// its offset. The broker's locks will not do for that, as they outlive a killed worker
// by a minute. So the owner leaves an ownership mark: it saves a hash of its client ID
// as if it were the group's offset, for a message queue ID that does not exist. A mark
// counts only while the broker lists its member in the group.
//
// The broker deletes marks with their topic. That is how an owner learns that its
// offset means nothing any more.
const (
	firstMarkID = 1 << 20
	noMark      = 0
	// placeholderID is where prepareOffsets saves an offset that nobody reads.
	placeholderID = firstMarkID - 1
)

var (
	markPace = retry.Backoff{First: 5 * time.Millisecond, Limit: 100 * time.Millisecond}

	errTopicRemade = errors.New("the topic was deleted")
	errMarkTaken   = errors.New("another member has marked the message queue")
)

func markOf(member string) int64 {
	hash := fnv.New64a()
	hash.Write([]byte(member))
	return int64(hash.Sum64()>>1 | 1)
}

func markQueue(q remoting.Queue) remoting.Queue {
	q.ID += firstMarkID
	return q
}

// lockQueue names the lock on a message queue's mark. The name changes with the group, so
// nobody waits for the lock of a member that was killed.
func lockQueue(q remoting.Queue, members []string) remoting.Queue {
	q.ID = int(markOf(fmt.Sprint(q.ID, members)) >> 32)
	return q
}

// acquire waits until the message queue is free, and marks it. isNew says that it has
// never had a mark.
func (a *assignment) acquire(ctx context.Context) (isNew bool, err error) {
	for waits := 1; ; waits++ {
		mark, found, err := a.conn.Offset(ctx, a.group, markQueue(a.mq.Queue))
		if err != nil {
			return false, err
		}
		members, err := a.conn.Members(ctx, a.group)
		if err != nil {
			return false, err
		}
		isHeld := slices.ContainsFunc(members, func(m string) bool { return m != a.member && markOf(m) == mark })
		if !isHeld && slices.Contains(a.allocatedIDs(members), a.mq.ID) {
			if acquired, err := a.replaceMark(mark, members); acquired || err != nil {
				return !found, err
			}
		}
		if err := markPace.Wait(ctx, waits); err != nil {
			return false, err
		}
	}
}

// replaceMark marks the message queue, if its mark is still old and it is still this
// member's. Members that disagree on the route may both try, so it takes a broker's lock
// for that moment. Like setMark, it waits for every answer.
func (a *assignment) replaceMark(old int64, members []string) (replaced bool, err error) {
	lock := lockQueue(a.mq.Queue, members)
	if locked, err := a.conn.Lock(a.life, a.group, a.member, lock); !locked {
		return false, err
	}
	defer func() { err = cmp.Or(err, a.conn.Unlock(a.life, a.group, a.member, lock)) }()
	mark, found, err := a.conn.Offset(a.life, a.group, markQueue(a.mq.Queue))
	if err != nil || mark != old {
		return false, err
	}
	if !found {
		if err := a.prepareOffsets(); err != nil {
			return false, err
		}
	}
	if err := a.setMark(markOf(a.member)); err != nil {
		return false, err
	}
	// If the group has changed, another member may have taken another lock.
	if members, err = a.conn.Members(a.life, a.group); err != nil || slices.Contains(a.allocatedIDs(members), a.mq.ID) {
		return true, err
	}
	return false, a.clearMark(a.life, a.conn, a.mq.Queue)
}

// prepareOffsets comes before what may be the group's first offset for the topic. A
// broker makes the table for those with the first, and without a lock: of several that
// come together, all but one can be lost. So the first is one that does not matter, and
// the session sends only one such at a time.
func (a *assignment) prepareOffsets() error {
	a.preparing.Lock()
	defer a.preparing.Unlock()
	return a.conn.SaveOffset(a.life, a.group, a.messageQueue(placeholderID).Queue, 0)
}

// setMark waits for its answer even if the assignment is stopped. Otherwise the write
// might land after the mark had been cleared.
func (a *assignment) setMark(mark int64) error {
	return a.conn.SaveOffset(a.life, a.group, markQueue(a.mq.Queue), mark)
}

// checkMark fails unless the mark is still this member's. It restores one that a
// member has overwritten and then thought better of.
func (a *assignment) checkMark() error {
	mark, found, err := a.conn.Offset(a.life, a.group, markQueue(a.mq.Queue))
	switch {
	case err != nil:
		return err
	case !found:
		return errTopicRemade
	case mark == noMark:
		return a.setMark(markOf(a.member))
	case mark != markOf(a.member):
		return errMarkTaken
	}
	return nil
}

// clearMark frees a message queue, if the mark is this member's.
func (s *session) clearMark(ctx context.Context, conn *remoting.Conn, q remoting.Queue) error {
	mark, _, err := conn.Offset(ctx, s.group, markQueue(q))
	if err != nil || mark != markOf(s.member) {
		return err
	}
	return conn.SaveOffset(s.life, s.group, markQueue(q), noMark)
}

// clearMarks frees the message queues that the member has marked and does not own, as
// it may have on a connection that has since broken.
func (s *session) clearMarks(ctx context.Context, conn *remoting.Conn, assignments map[int]*assignment) error {
	for _, mq := range *s.mqs.Load() {
		if a := assignments[mq.ID]; mq.Broker == s.name && (a == nil || isClosed(a.done)) {
			if err := s.clearMark(ctx, conn, mq.Queue); err != nil {
				return err
			}
		}
	}
	return nil
}
