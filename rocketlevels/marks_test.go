package rocketlevels

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tarry-go/tarry/rocketlevels/internal/remoting"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

// joinAs returns a new member of a group, which believes that the topic has mqs.
func joinAs(t *testing.T, b *rocketBackend, group string, mqs []messageQueue) (*session, *remoting.Conn) {
	t.Helper()
	conn, err := b.hosts.dialer.Dial(t.Context(), mqs[0].master)
	tarrytest.Must(t, err)
	t.Cleanup(conn.Close)
	c := b.newConsumer(t.Context(), "default")
	c.life, c.group = t.Context(), group
	s := &session{consumer: c, name: mqs[0].Broker, address: mqs[0].master}
	s.mqs.Store(&mqs)
	_, err = s.join(t.Context(), conn)
	tarrytest.Must(t, err)
	return s, conn
}

// A new topic reaches the name server one master at a time, so members that start
// together can allocate it differently.
func TestMembersThatDisagreeDoNotBothAcquire(t *testing.T) {
	t.Parallel()
	_, b := isolate(t, "rocketmq")
	mqs := ensure(t, b, b.topic(tasksTopic, "default"))
	for round := range 10 {
		var rivals [2]*assignment
		for i := range rivals {
			s, conn := joinAs(t, b, b.topic(workersGroup, fmt.Sprint("round-", round)), mqs)
			s.mqs.Store(&[]messageQueue{mqs[0], mqs[0]}) // so it falls to both
			rivals[i] = &assignment{session: s, conn: conn, mq: mqs[0]}
		}
		ctx, cancel := context.WithCancel(t.Context())
		var owners atomic.Int64
		var acquiring sync.WaitGroup
		for _, a := range rivals {
			acquiring.Go(func() {
				if _, err := a.acquire(ctx); err == nil {
					owners.Add(1)
				} else if ctx.Err() == nil {
					t.Error(err)
				}
				time.AfterFunc(100*time.Millisecond, cancel)
			})
		}
		acquiring.Wait()
		cancel()
		tarrytest.Must(t, rivals[0].conn.DeleteGroup(t.Context(), rivals[0].group))
		if n := owners.Load(); n != 1 {
			t.Fatalf("round %d: %d members own the message queue", round, n)
		}
	}
}

// A broker can lose all but one of a group's first offsets, if they come together. A
// lost mark looks like a deleted topic, whose tasks are then run from the start.
func TestMarksOfANewGroupAreAllKept(t *testing.T) {
	t.Parallel()
	_, b := isolate(t, "rocketmq")
	mqs := ensure(t, b, b.topic(tasksTopic, "default"))
	for round := range 200 { // about one round in 25 would lose a mark
		s, conn := joinAs(t, b, b.topic(workersGroup, fmt.Sprint("round-", round)), mqs)
		assignments, errs := make([]*assignment, len(mqs)), make([]error, len(mqs))
		var acquiring sync.WaitGroup
		for i, mq := range mqs {
			assignments[i] = &assignment{session: s, conn: conn, mq: mq}
			acquiring.Go(func() { _, errs[i] = assignments[i].acquire(t.Context()) })
		}
		acquiring.Wait()
		tarrytest.Must(t, errors.Join(errs...))
		for i, a := range assignments {
			errs[i] = a.checkMark()
		}
		tarrytest.Must(t, conn.DeleteGroup(t.Context(), s.group))
		if err := errors.Join(errs...); err != nil {
			t.Fatalf("round %d: %v", round, err)
		}
	}
}
