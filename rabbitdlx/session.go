package rabbitdlx

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/batch"
)

// A claim's token is its delivery tag below the session's number, so that an old
// claim cannot acknowledge a new message.
const tagBits = 44

var errCancelled = errors.New("the broker cancelled the subscription; the queue may have been deleted")

// A session is one connection's use of a queue. Its claims are void once it
// ends, and the broker delivers their messages again.
type session struct {
	*consumer
	conn *amqp.Connection
	ch   *amqp.Channel

	life        context.Context
	end         context.CancelCauseFunc
	number      uint64
	reconnected time.Time // zero for a consumer's first session

	unacked   unacked
	window    window
	receiving sync.WaitGroup
	forwards  *batch.Queue[forward]
}

func (c *consumer) connect(ctx context.Context, last *session) (*session, error) {
	conn, err := c.broker.dial(ctx)
	if err != nil {
		return nil, describe("connect", err)
	}
	s := &session{consumer: c, conn: conn, window: window{crowded: make(chan struct{}, 1)}}
	if last != nil {
		s.number, s.reconnected = (last.number+1)%(1<<(64-tagBits)), time.Now()
	}
	s.forwards = batch.New(func(waiting []forward) int { return min(len(waiting), 1000) }, s.flushForwards)
	s.life, s.end = context.WithCancelCause(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, s.close)()
	err = c.broker.declare(conn, func(d *declarer) {
		d.base()
		d.destination(c.queue)
		if last == nil {
			d.checkRights()
		}
	})
	if err == nil {
		s.ch, err = conn.Channel()
	}
	if err != nil {
		s.close()
		return nil, describe("connect", err)
	}
	go s.watch(s.ch.NotifyClose(make(chan *amqp.Error, 1)), s.ch.NotifyCancel(make(chan string, 16)))
	c.session.Store(s)
	if err := s.widen(firstWindow); err != nil {
		s.close()
		return nil, describe("subscribe", c.broker.classify(err))
	}
	return s, nil
}

// watch ends the session as soon as the broker does.
func (s *session) watch(closed <-chan *amqp.Error, cancelled <-chan string) {
	for {
		select {
		case err := <-closed:
			s.end(cmp.Or(err, amqp.ErrClosed))
			return
		case _, open := <-cancelled:
			if open {
				s.end(errCancelled)
			}
			cancelled = nil
		}
	}
}

// serve returns when the session is lost, or when ctx has ended and it has given
// back what was not fetched.
func (s *session) serve(ctx context.Context) error {
	taking, stop := context.WithCancel(s.life)
	defer context.AfterFunc(ctx, stop)()
	var chores sync.WaitGroup
	chores.Go(func() { s.keepRoute(taking) })
	if err := cmp.Or(s.steerWindow(taking), s.narrow(0)); err != nil {
		s.end(err)
	}
	stop()
	if s.life.Err() != nil {
		s.close()
	}
	s.receiving.Wait()
	s.giveBack(0)
	s.forwards.Wait()
	chores.Wait()
	return context.Cause(s.life)
}

// giveBack returns to the queue what has waited for age without being fetched.
func (s *session) giveBack(age time.Duration) {
	for _, release := range s.Evict(age) {
		if tag, a, ok := s.find(release.Token); ok {
			s.forwards.Add(forward{tag, a.again()})
		}
	}
}

func (s *session) find(token uint64) (tag uint64, a arrival, ok bool) {
	if token>>tagBits != s.number || s.life.Err() != nil {
		return 0, a, false
	}
	tag = token % (1 << tagBits)
	a, ok = s.unacked.get(tag)
	return tag, a, ok
}

// settle publishes a task that it releases anew, since a requeue would count as
// a crash.
func (s *session) settle(ctx context.Context, outcomes []backend.Outcome) []error {
	var done []uint64
	var forwards []forward
	var places []int
	for i, o := range outcomes {
		tag, a, ok := s.find(o.Token)
		if !ok {
			continue
		}
		switch o.Action {
		case backend.Done:
			done = append(done, tag)
		case backend.Retry:
			a.Record, a.suspect = o.Record, false
			fallthrough
		case backend.Release:
			forwards, places = append(forwards, forward{tag, a.again()}), append(places, i)
		case backend.Dead:
			forwards, places = append(forwards, forward{tag, a.bury(o.Reason)}), append(places, i)
		}
	}
	s.ack(done)
	errs := make([]error, len(outcomes))
	for i, err := range s.forward(ctx, forwards) {
		errs[places[i]] = err
	}
	return errs
}

func (s *session) ack(tags []uint64) {
	slices.Sort(tags)
	if err := s.unacked.ack(s.ch, tags); err != nil {
		s.end(err) // the broker delivers them again
	}
}

func (s *session) close() {
	s.end(amqp.ErrClosed)
	hangUp(s.conn)
}
