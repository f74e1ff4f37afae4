package rabbitdlx

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

// A delivery that crosses the cancel of its subscription is counted as one in a crash is,
// and workers that share out a backlog can do that to a task several times over.
func TestOnlyFurtherCrashesScatterATaskThatTheBrokerHasTakenBack(t *testing.T) {
	f := newFixture(t)
	tarrytest.Schedule(t, tarrytest.Open(t, f.url), tarry.Task{})
	// giveBack has the broker take the task back, and returns what then reaches a worker.
	giveBack := func(times int) incoming {
		for range times {
			f.next(f.name("queue", "default"), func(m amqp.Delivery) error { return m.Nack(false, true) })
		}
		c, err := f.Consume(t.Context(), "default")
		tarrytest.Must(t, err)
		defer func() { tarrytest.Must(t, c.Close()) }()
		claim := tarrytest.Fetch(t, c, 1)[0]
		own, _ := c.(*consumer)
		_, in, _ := own.current.Load().findClaim(claim.Token)
		tarrytest.Must(t, own.current.Load().closeWindow())
		tarrytest.Settle(t, c, claim, backend.Release)
		return in
	}
	for _, step := range []struct {
		times, attempt int
		suspicion      suspicion
	}{{3, 1, returned}, {1, 1, scattered}, {1, 2, scattered}} {
		in := giveBack(step.times)
		if in.Attempt != step.attempt || in.suspicion != step.suspicion || len(in.deaths) != 1 {
			t.Fatalf("it came with attempt %d and suspicion %d through %v; want %+v", in.Attempt, in.suspicion, in.deaths, step)
		}
		if through := in.deaths[0].Queue; step.suspicion == returned && through != f.rungName(rungs.Rungs[0]) {
			t.Fatalf("at its first three counts it waited in %s", through)
		}
	}
}
