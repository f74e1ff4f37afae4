package rocketlevels

import (
	"context"
	"errors"
	"hash/fnv"
	"slices"
	"time"

	"github.com/tarry-go/tarry/internal/retry"
	"github.com/tarry-go/tarry/rocketlevels/internal/remoting"
)

// A member that is given a message queue must wait until the last owner has saved
// its offset. The broker's locks will not do for that, as they outlive a killed worker
// by a minute. So the owner keeps its mark among the group's offsets, under a number
// that no message queue has, and a mark counts only while its member is listed.
//
// The broker deletes marks with their topic. That is how an owner learns that its
// offset means nothing any more.
const (
	firstMarkID = 1 << 20
	noMark      = 0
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

// take waits until the message queue is free, and marks it. isNew says that it has
// never had a mark.
func (a *assignment) take(ctx context.Context) (isNew bool, err error) {
	for waits := 1; ; waits++ {
		mark, found, err := a.conn.Offset(ctx, a.group, markQueue(a.place.Queue))
		if err != nil {
			return false, err
		}
		members, err := a.conn.Members(ctx, a.group)
		if err != nil {
			return false, err
		}
		isHeld := slices.ContainsFunc(members, func(m string) bool { return m != a.member && markOf(m) == mark })
		if !isHeld && slices.Contains(a.shareAmong(members), a.place.ID) {
			if err := a.setMark(markOf(a.member)); err != nil {
				return false, err
			}
			// A member that found it free as well came with a later list.
			if members, err = a.conn.Members(a.life, a.group); err != nil || slices.Contains(a.shareAmong(members), a.place.ID) {
				return !found, err
			}
			if err := a.clearMark(a.life, a.conn, a.place.Queue); err != nil {
				return false, err
			}
		}
		if err := markPace.Wait(ctx, waits); err != nil {
			return false, err
		}
	}
}

// setMark is never given up, or it might land after the mark had been cleared.
func (a *assignment) setMark(mark int64) error {
	return a.conn.SaveOffset(a.life, a.group, markQueue(a.place.Queue), mark)
}

// checkMark fails unless the mark is still this member's. It restores one that a
// member has overwritten and then thought better of.
func (a *assignment) checkMark() error {
	mark, found, err := a.conn.Offset(a.life, a.group, markQueue(a.place.Queue))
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
	for _, p := range *s.places.Load() {
		if a := assignments[p.ID]; p.Broker == s.name && (a == nil || isClosed(a.done)) {
			if err := s.clearMark(ctx, conn, p.Queue); err != nil {
				return err
			}
		}
	}
	return nil
}
