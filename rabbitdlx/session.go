package rabbitdlx

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tarry-go/tarry/internal/batch"
	"github.com/tarry-go/tarry/internal/outage"
	"github.com/tarry-go/tarry/internal/wake"
)

// A claim's token has its delivery tag in the low tagBits bits, and the session's number
// above them, so that an old claim cannot acknowledge a new message.
const tagBits = 44

var errCancelled = errors.New("the broker cancelled the subscription; the queue may have been deleted")

// A session is a consumer's use of its queue over one connection. Its claims are void
// once it ends, and the broker delivers their messages again.
type session struct {
	*consumer
	conn *amqp.Connection
	ch   *amqp.Channel

	life        context.Context
	end         context.CancelCauseFunc
	number      uint64
	reconnected time.Time // zero for a consumer's first session

	unacked         unacked
	window          window
	receiving       sync.WaitGroup
	checks          *batch.Queue[hop] // hops that wait for the journal; each counts in receiving
	forwards        *batch.Queue[forward]
	forwardFailures outage.Tracker
}

func (c *consumer) connect(ctx context.Context, last *session) (s *session, err error) {
	err = retryWhileQueueStarts(ctx, func() error {
		conn, err := c.broker.dial(ctx)
		if err != nil {
			return err
		}
		s = c.newSession(ctx, conn)
		defer context.AfterFunc(ctx, s.close)()
		if err = s.open(last); err != nil {
			s.close()
		}
		return err
	})
	return s, describe("connect", err)
}

func (c *consumer) newSession(ctx context.Context, conn *amqp.Connection) *session {
	c.sessions++
	s := &session{consumer: c, conn: conn, number: c.sessions % (1 << (64 - tagBits)), window: window{wake: wake.NewSignal()}}
	s.forwards = batch.New(func(waiting []forward) int { return min(len(waiting), 1000) }, s.flushForwards)
	s.checks = batch.New(func(waiting []hop) int { return min(len(waiting), 1000) }, s.checkHops)
	s.forwardFailures = outage.Tracker{Logger: c.broker.config.Logger.With("queue", c.queue), Message: "tarry: cannot send a task on; retrying"}
	s.life, s.end = context.WithCancelCause(context.WithoutCancel(ctx))
	return s
}

func (s *session) open(last *session) (err error) {
	declare := s.broker.declare
	if last != nil {
		declare, s.reconnected = s.broker.declareMissing, time.Now()
	}
	err = declare(s.conn, func(d *declarer) {
		d.sharedRoute()
		d.taskQueue(s.queue)
		if last == nil {
			d.checkRights()
		}
	})
	if err != nil {
		return err
	}
	if s.ch, err = s.conn.Channel(); err != nil {
		return err
	}
	closed := s.ch.NotifyClose(make(chan *amqp.Error, 1))
	go s.watch(closed, s.ch.NotifyCancel(make(chan string, 16)))
	s.current.Store(s)
	if err = s.openWindow(); err == nil {
		// The broker accepts a subscription before it has asked the queue.
		_, err = s.ch.QueueDeclarePassive(s.broker.name("queue", s.queue), true, false, false, false, nil)
	}
	if err != nil && s.ch.IsClosed() {
		<-s.life.Done()
		err = context.Cause(s.life)
	}
	return s.broker.classify(err)
}

// watch ends the session as soon as the broker does.
func (s *session) watch(closed <-chan *amqp.Error, cancelled <-chan string) {
	for {
		select {
		case err := <-closed:
			s.end(closeError(err))
			return
		case _, open := <-cancelled:
			if open {
				s.end(errCancelled)
			}
			cancelled = nil
		}
	}
}

// closeError takes what NotifyClose has sent, which is nil if the client closed first.
func closeError(err *amqp.Error) error { return cmp.Or(err, amqp.ErrClosed) }

// serve returns when the session is lost, or when ctx has ended and what was not
// fetched is on its way back.
func (s *session) serve(ctx context.Context) error {
	taking, stop := context.WithCancel(s.life)
	defer context.AfterFunc(ctx, stop)()
	if err := cmp.Or(s.manageWindow(taking), s.closeWindow()); err != nil {
		s.end(err)
	}
	stop()
	if s.life.Err() != nil {
		s.close()
	}
	s.returnUnfetched()
	return context.Cause(s.life)
}

func (s *session) close() {
	s.end(amqp.ErrClosed)
	closeConn(s.conn)
}
