package rabbitdlx

import (
	"context"
	"slices"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/journal"
	"github.com/tarry-go/tarry/internal/outage"
	"github.com/tarry-go/tarry/internal/retry"
)

// A forward is a delivered message that is being replaced: its replacement is published,
// and it is acknowledged once the broker has confirmed that. Hops, retries, releases and
// deaths are all forwards.
type forward struct {
	tag         uint64
	replacement outgoing
}

// settle records outcomes. A task that is released is published anew, since the broker
// would count a requeue as it counts a crash.
func (s *session) settle(ctx context.Context, outcomes []backend.Outcome) []error {
	if slices.ContainsFunc(outcomes, func(o backend.Outcome) bool { return o.Action == backend.Release }) {
		_ = retry.Abandon(ctx, s.narrowForRelease) // the session's end, or ctx's, shows below
	}
	outcomes = s.journal.CheckFailures(ctx, outcomes, func(token uint64) *journal.Stamp {
		_, in, _ := s.findClaim(token)
		return in.stamp
	})
	var done []uint64
	replaced := make([]<-chan struct{}, len(outcomes))
	for i, o := range outcomes {
		tag, in, ok := s.findClaim(o.Token)
		if !ok {
			continue
		}
		switch o.Action {
		case backend.Done:
			done = append(done, tag)
		case backend.Retry:
			in.Record, in.suspicion = o.Record, unsuspected
			out := in.toOutgoing()
			out.retried = true
			replaced[i] = s.replace(tag, out)
		case backend.Release:
			replaced[i] = s.replace(tag, in.toOutgoing())
		case backend.Dead:
			replaced[i] = s.replace(tag, in.toDead(o.Reason))
		}
	}
	s.ack(done)
	errs := make([]error, len(outcomes))
	for i, acked := range replaced {
		if acked == nil {
			continue
		}
		select {
		case <-acked:
		case <-s.life.Done(): // the broker delivers it again
		case <-ctx.Done():
			errs[i] = describe("publish", ctx.Err())
		}
	}
	return errs
}

func (s *session) findClaim(token uint64) (tag uint64, in incoming, ok bool) {
	if token>>tagBits != s.number || s.life.Err() != nil {
		return 0, in, false
	}
	tag = token % (1 << tagBits)
	in, ok = s.unacked.get(tag)
	return tag, in, ok
}

// replace publishes out in place of a delivered message, unless a replacement is already
// on its way. It returns a channel that is closed once the message is acknowledged.
func (s *session) replace(tag uint64, out outgoing) <-chan struct{} {
	acked, first := s.unacked.startReplacing(tag)
	if first {
		s.forwards.Add(forward{tag, out})
	}
	return acked
}

// returnUnfetched returns to the queue what was not fetched.
func (s *session) returnUnfetched() {
	s.receiving.Wait()
	for _, release := range s.Evict(0) {
		if tag, in, ok := s.findClaim(release.Token); ok {
			s.replace(tag, in.toOutgoing())
		}
	}
}

// flushForwards sets no deadline. A broker that blocks publishers keeps what it
// was sent, and would store each repeat.
func (s *session) flushForwards(forwards []forward) {
	outage.Each(s.life, &s.forwardFailures, forwards, s.sendForwards)
}

// sendForwards acknowledges each message once the broker has its replacement.
func (s *session) sendForwards(forwards []forward) []error {
	messages := make([]outgoing, len(forwards))
	for i, f := range forwards {
		messages[i] = f.replacement
	}
	errs := s.broker.publisher.send(s.life, messages)
	var replaced []uint64
	for i, f := range forwards {
		if errs[i] == nil {
			replaced = append(replaced, f.tag)
			if f.replacement.retried {
				s.journal.Retried(f.replacement.Body)
			}
		}
	}
	s.ack(replaced)
	return errs
}

func (s *session) ack(tags []uint64) {
	slices.Sort(tags)
	if err := s.unacked.ack(s.ch, tags); err != nil {
		s.end(err) // the broker delivers them again
	}
	if s.window.draining.Load() {
		s.window.wake.Send()
	}
}

// finish waits until the queue has the session's last acknowledgements.
func (s *session) finish() {
	s.forwards.Wait()
	if s.life.Err() != nil {
		return
	}
	if err := flushAcks(s.ch, s.broker.name("queue", s.queue), func(m amqp.Delivery) { s.receive(m, nil) }); err != nil {
		s.end(err)
	}
	s.returnUnfetched()
	s.forwards.Wait()
}
