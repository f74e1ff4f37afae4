package rocketlevels

import (
	"cmp"
	"context"
	"errors"

	"github.com/tarry-go/tarry/rocketlevels/internal/remoting"
)

// A pause must outlive any message. So it is kept as an ownership mark is: as the readers'
// offset, 1 or 0, for a message queue of the journal's topic that does not exist.

func (t *journalTopics) SetPaused(ctx context.Context, queue string, paused bool) error {
	var flag int64
	if paused {
		flag = 1
	}
	found, err := t.withFlag(ctx, queue, func(conn *remoting.Conn, q remoting.Queue) error {
		return conn.SaveOffset(ctx, t.backend.readersGroup(), q, flag)
	})
	if paused && !found {
		err = cmp.Or(err, errors.New("the name server does not know the journal"))
	}
	return describe("store a pause", err)
}

func (t *journalTopics) Paused(ctx context.Context, queue string) (bool, error) {
	var flag int64
	_, err := t.withFlag(ctx, queue, func(conn *remoting.Conn, q remoting.Queue) (err error) {
		flag, _, err = conn.Offset(ctx, t.backend.readersGroup(), q)
		return err
	})
	return flag == 1, describe("look for a pause", err)
}

// withFlag calls f, if the queue has a journal.
func (t *journalTopics) withFlag(ctx context.Context, queue string, f func(*remoting.Conn, remoting.Queue) error) (found bool, _ error) {
	mq, found, err := t.locate(ctx, queue)
	if !found {
		return false, err
	}
	conn, err := t.backend.connTo(ctx, mq)
	if err == nil {
		err = f(conn, markQueue(mq.Queue))
	}
	return true, t.backend.explainRefusal(t.backend.readersGroup(), err)
}
