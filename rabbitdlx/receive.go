package rabbitdlx

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/names"
	"github.com/tarry-go/tarry/internal/retry"
)

// receive sends a message on, or makes a claim of it.
func (s *session) receive(m amqp.Delivery, from *subscription) {
	a := read(s.queue, m)
	var death Death
	if _, delivered := lastDeath(m.Headers)["reason"].(string); delivered {
		death = a.deaths[0]
	}
	named := func(d Death) bool { return strings.HasPrefix(d.Queue, s.broker.name("delay", "")) }
	cutShort := slices.IndexFunc(a.deaths, func(d Death) bool { return named(d) && d.Reason != Expired })
	if named(death) && a.err == nil {
		a.At = time.Now().Round(0) // only the broker knows how long the delay was
		a.FirstAt = a.At
	}
	s.window.note(a.At, s.unacked.add(m.DeliveryTag, a, from))

	_, distant := rungs.Next(time.Until(a.At))
	switch queue, ok := s.broker.boundFor(m); {
	case ok && queue != s.queue && names.Check(queue) == nil:
		s.replace(m.DeliveryTag, s.broker.redirect(m))
	case cutShort >= 0:
		early := a.deaths[cutShort]
		s.offer(m.DeliveryTag, a, fmt.Errorf("it left %s before its delay was over: %s", early.Queue, early.Reason))
	case distant && death.Reason == MaxLength:
		// Sent back at once, it would push out another, without end.
		s.receiving.Go(func() {
			_ = retry.Sleep(s.life, rungs.Margin) // a lost session forwards nothing
			s.replace(m.DeliveryTag, a.again())
		})
	case distant:
		s.replace(m.DeliveryTag, a.again())
	case s.mayKillWorkers(a):
		s.replace(m.DeliveryTag, isolate(a))
	default:
		s.offer(m.DeliveryTag, a, a.err)
	}
}

func (s *session) offer(tag uint64, a arrival, fatal error) {
	claim := backend.Claim{Record: a.Record, Token: s.number<<tagBits | tag, Lost: s.life.Done(), Err: fatal}
	if deaths := a.deaths; len(deaths) > 0 {
		claim.Annotate = func(ctx context.Context) context.Context { return context.WithValue(ctx, deathsKey{}, deaths) }
	}
	s.Add(claim)
}

// mayKillWorkers reads a quorum queue's count of returns. A worker that has
// itself just reconnected knows a likelier cause for them.
func (s *session) mayKillWorkers(a arrival) bool {
	return a.err == nil && time.Since(s.reconnected) > time.Minute && (a.returns >= 3 || a.returns > 0 && a.suspect)
}

// isolate deals with a count that includes every task that a dead worker had
// prefetched. It scatters them over ten seconds, and charges an attempt only to
// one that is in another crash after that.
func isolate(a arrival) letter {
	if a.suspect {
		a.Attempt++
	}
	a.suspect = true
	l := a.again()
	l.due = time.Now().Add(time.Second + rand.N(10*time.Second))
	return l
}
