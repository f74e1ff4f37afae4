package rabbitdlx

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/tarry-go/tarry/internal/doctor"
)

// A policySet is one of the broker's two kinds of policy. The first of each kind that
// matches a queue applies to it.
type policySet struct {
	check, path, noun string // in a finding, the API and rabbitmqctl
	setsDelays        bool   // the TTLs of named delays belong here
	policies          []policy
	patterns          []*regexp.Regexp
}

func (b *broker) examinePolicies(ctx context.Context, queues, delays []string) (findings []doctor.Finding) {
	ordinary := &policySet{check: "policies", path: "policies", noun: "policy", setsDelays: true}
	operators := &policySet{check: "operator policies", path: "operator-policies", noun: "operator_policy"}
	for _, set := range []*policySet{ordinary, operators} {
		if err := set.read(ctx, b.management); err != nil {
			findings = append(findings, doctor.Finding{
				Check: set.check, Status: doctor.Unknown, Found: err.Error(),
				Fix: fmt.Sprintf("see that rabbitmqctl list_%s shows none that matches %s", strings.ReplaceAll(set.path, "-", "_"), b.name("*")),
			})
			continue
		}
		findings = append(findings, b.judgePolicies(set, queues, delays)...)
		if set.setsDelays {
			findings = append(findings, b.checkDelays(set, delays)...)
		}
	}
	return findings
}

func (s *policySet) read(ctx context.Context, m *management) error {
	if err := m.list(ctx, s.path, &s.policies); err != nil {
		return err
	}
	slices.SortFunc(s.policies, func(a, b policy) int { return cmp.Compare(b.Priority, a.Priority) })
	for _, p := range s.policies {
		pattern, err := regexp.Compile(p.Pattern)
		if err != nil { // the broker's dialect has lookahead, for one
			return fmt.Errorf("cannot tell which queues the pattern %s matches", p.Pattern)
		}
		s.patterns = append(s.patterns, pattern)
	}
	return nil
}

// find returns the policy that applies to a name, among those of the given scopes.
func (s *policySet) find(name string, scopes ...string) policy {
	for i, p := range s.policies {
		if (p.ApplyTo == "all" || slices.Contains(scopes, p.ApplyTo)) && s.patterns[i].MatchString(name) {
			return p
		}
	}
	return policy{}
}

func (t topology) queuePolicy(s *policySet, name string) policy {
	if t.classic {
		return s.find(name, "queues", "classic_queues")
	}
	return s.find(name, "queues", "quorum_queues")
}

// A harm is what one key of a policy does.
type harm struct {
	policy, key, effect string
	status              doctor.Status
}

// harms returns what a policy does to a queue that its arguments do not undo.
func (b *broker) harms(p policy, queue string) (found []harm) {
	isRung := strings.HasPrefix(queue, b.name("wait", ""))
	for key, value := range p.Definition {
		number, _ := value.(float64)
		switch {
		case key == "expires", key == ttlKey, strings.HasPrefix(key, "max-length"),
			key == "delivery-limit" && number < deliveryLimit, key == "overflow" && value != "reject-publish":
			found = append(found, harm{p.Name, key, "can drop tasks", doctor.Failure})
		case key == "consumer-timeout" && int64(number) < b.config.AckTimeout.Milliseconds():
			found = append(found, harm{p.Name, key, "is below ack_timeout, and so can cancel handlers", doctor.Failure})
		case key == routingKeyKey && isRung:
			found = append(found, harm{p.Name, key, "sends every delayed task through " + b.name("parked"), doctor.Warning})
		}
	}
	return found
}

// judgePolicies returns a finding for each policy that does harm, or one that says
// that none does.
func (b *broker) judgePolicies(s *policySet, queues, delays []string) (findings []doctor.Finding) {
	harms := map[harm]bool{}
	names := []string{b.name("parked"), b.name("index")}
	for _, ttl := range rungs.Rungs {
		names = append(names, b.rungName(ttl))
		if p := s.find(b.rungName(ttl), "exchanges"); p.Definition["alternate-exchange"] != nil {
			harms[harm{p.Name, "alternate-exchange", "hides the loss of a TTL queue", doctor.Warning}] = true
		}
	}
	for _, queue := range queues {
		names = append(names, b.name("queue", queue), b.name("dead", queue))
	}
	for _, delay := range delays {
		names = append(names, b.name("delay", delay))
	}
	for _, name := range names {
		for _, h := range b.harms(b.queuePolicy(s, name), name) {
			if isDelay := strings.HasPrefix(name, b.name("delay", "")); !isDelay || !s.setsDelays || h.key != ttlKey {
				harms[h] = true
			}
		}
	}
	if len(harms) == 0 {
		return []doctor.Finding{{Check: s.check, Status: doctor.OK, Found: "none can drop or divert tasks"}}
	}
	byName := func(a, b harm) int { return cmp.Or(cmp.Compare(a.policy, b.policy), cmp.Compare(a.key, b.key)) }
	for _, h := range slices.SortedFunc(maps.Keys(harms), byName) {
		findings = append(findings, doctor.Finding{
			Check: s.check, Status: h.status, Found: fmt.Sprintf("%s sets %s, which %s", h.policy, h.key, h.effect), Fix: b.exemption(s, h, delays),
		})
	}
	return findings
}

// exemption returns a command that shields the namespace from a policy, with one
// that outranks it and does nothing.
func (b *broker) exemption(s *policySet, h harm, delays []string) string {
	harmful := s.policies[slices.IndexFunc(s.policies, func(p policy) bool { return p.Name == h.policy })]
	if name, ok := strings.CutPrefix(harmful.Name, b.name("delay", "")); ok && slices.Contains(delays, name) {
		return "take " + h.key + " out of that policy"
	}
	scope, parts := "all", "(wait|queue|dead|parked|index)" // named delays keep their own
	if !s.setsDelays {
		scope, parts = "queues", ""
	}
	return fmt.Sprintf(`rabbitmqctl set_%s -p '%s' --apply-to %s --priority %d %s '^%s%s' '{"max-in-memory-length": 0}'`,
		s.noun, b.management.uri.Vhost, scope, harmful.Priority+1, b.name("exempt"), regexp.QuoteMeta(b.name()), parts)
}

func (b *broker) checkDelays(s *policySet, delays []string) (findings []doctor.Finding) {
	for _, delay := range delays {
		name := b.name("delay", delay)
		ttl := b.queuePolicy(s, name).Definition[ttlKey]
		findings = append(findings, doctor.Check("named delay", fmt.Sprintf("%s has message-ttl=%v", name, ttl), ttl != nil, doctor.Failure,
			fmt.Sprintf(`rabbitmqctl set_policy --apply-to queues --priority 100 %s '^%[1]s$' '{"message-ttl": 1800000}'`, name)))
	}
	return findings
}
