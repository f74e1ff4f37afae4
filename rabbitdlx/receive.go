package rabbitdlx

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/journal"
	"github.com/tarry-go/tarry/internal/names"
	"github.com/tarry-go/tarry/internal/retry"
)

// receive deals with a delivery. It publishes a task that is not yet near its due time
// for another hop, and makes a claim of one that is.
func (s *session) receive(m amqp.Delivery, from *subscription) {
	in, death, cutShort := s.broker.decodeArrival(s.queue, m)
	s.window.noteArrival(in.At, s.unacked.add(m.DeliveryTag, in, from))

	distant := time.Until(in.At) >= maxHold
	switch queue, ok := s.broker.intendedQueue(m); {
	case ok && queue != s.queue && names.Check(queue) == nil:
		s.replace(m.DeliveryTag, s.broker.redirect(m))
	case cutShort != nil:
		s.addClaim(m.DeliveryTag, in, cutShort)
	case distant && death.Reason == MaxLength:
		// Sent back at once, it would push out another, without end.
		s.receiving.Go(func() {
			_ = retry.Sleep(s.life, rungs.Margin) // a lost session forwards nothing
			s.replace(m.DeliveryTag, in.toOutgoing())
		})
	case distant && in.stamp != nil:
		s.receiving.Add(1)
		s.checks.Add(hop{m.DeliveryTag, in})
	case distant:
		s.replace(m.DeliveryTag, in.toOutgoing())
	case s.mayKillWorkers(in):
		s.replace(m.DeliveryTag, raiseSuspicion(in))
	default:
		s.addClaim(m.DeliveryTag, in, in.err)
	}
}

// decodeArrival is decode for a message that may have come out of a named delay. It also
// returns the dead-lettering that delivered it, and an error if it left such a delay early.
func (t topology) decodeArrival(queue string, m amqp.Delivery) (in incoming, death Death, cutShort error) {
	in = decode(queue, m)
	if _, delivered := lastDeath(m.Headers)["reason"].(string); delivered {
		death = in.deaths[0]
	}
	named := func(d Death) bool { return strings.HasPrefix(d.Queue, t.name("delay", "")) }
	if named(death) && in.err == nil {
		in.At = time.Now().Round(0) // only the broker knows how long the delay was
		in.FirstAt = in.At
	}
	if i := slices.IndexFunc(in.deaths, func(d Death) bool { return named(d) && d.Reason != Expired }); i >= 0 {
		cutShort = fmt.Errorf("it left %s before its delay was over: %s", in.deaths[i].Queue, in.deaths[i].Reason)
	}
	return in, death, cutShort
}

func (s *session) addClaim(tag uint64, in incoming, fatal error) {
	claim := backend.Claim{Record: in.Record, Token: s.number<<tagBits | tag, Lost: s.life.Done(), Err: fatal}
	if deaths := in.deaths; len(deaths) > 0 {
		claim.Annotate = func(ctx context.Context) context.Context { return context.WithValue(ctx, deathsKey{}, deaths) }
	}
	if fatal == nil {
		claim = s.journal.Guard(claim, in.stamp)
	}
	s.Add(claim)
}

// A hop is a delivered task that is not yet near its due time.
type hop struct {
	tag uint64
	incoming
}

// checkHops drops the tasks that were cancelled or replaced, and sends the others on.
func (s *session) checkHops(hops []hop) {
	defer s.receiving.Add(-len(hops))
	stamps := make([]*journal.Stamp, len(hops))
	for i, h := range hops {
		stamps[i] = h.stamp
	}
	s.journal.CheckHops(s.life, stamps)
	var superseded []uint64
	for _, h := range hops {
		if h.stamp.IsSuperseded() {
			superseded = append(superseded, h.tag)
		} else {
			s.replace(h.tag, h.toOutgoing())
		}
	}
	s.ack(superseded)
}
