package rabbitdlx

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/tarry-go/tarry/internal/doctor"
)

// Examine implements doctor.Patient, for every queue of the namespace too.
func (b *broker) Examine(ctx context.Context, queues []string) (findings []doctor.Finding, err error) {
	var listed, delays []string
	err = b.withDeclarer(ctx, func(d *declarer) {
		version, _ := d.conn.Properties["version"].(string)
		findings = append(findings, doctor.Version("RabbitMQ", version, "3.10"))
		parked := 0
		if d.exists(b.name("parked")) {
			parked = d.queue(b.name("parked"), nil) // refused unless the classic parameter is right
		}
		listed, delays = d.listed()
		missing := slices.DeleteFunc(slices.Clone(listed), func(q string) bool { return d.exists(b.name("queue", q)) && d.exists(b.name("dead", q)) })
		if d.err != nil {
			return
		}
		findings = append(findings,
			doctor.Check("persistence", fmt.Sprintf("classic=%t", b.classic), !b.classic, doctor.Warning, "use quorum queues, or a crash can lose a task between two queues"),
			doctor.Check("routes", fmt.Sprintf("%d queues, of which these are missing: %v", len(listed), missing), len(missing) == 0, doctor.Failure,
				"start a worker for each, which declares it again"),
			doctor.Check("parked tasks", fmt.Sprintf("%d in %s", parked, b.name("parked")), parked == 0, doctor.Failure,
				"start a worker for the queue in their routing key, which takes them back"))
	})
	if err != nil {
		return findings, describe("examine the broker", err)
	}
	findings = append(findings, b.examinePolicies(ctx, slices.Concat(queues, listed), delays)...)
	return append(findings, doctor.Finding{
		Check: "operator policies", Status: doctor.Unknown, Found: "tarry does not read them",
		Fix: "see that rabbitmqctl list_operator_policies shows none that matches " + b.name("*"),
	}), nil
}

// examinePolicies looks for those that undo the queues' arguments.
func (b *broker) examinePolicies(ctx context.Context, queues, delays []string) (findings []doctor.Finding) {
	definitionFor, err := b.readPolicies(ctx)
	if err != nil {
		return []doctor.Finding{{Check: "policies", Status: doctor.Unknown, Found: err.Error(), Fix: "look at rabbitmqctl list_policies"}}
	}
	names := []string{b.name("parked")}
	for _, ttl := range rungs.Rungs {
		names = append(names, b.rungName(ttl))
	}
	for _, queue := range queues {
		names = append(names, b.name("queue", queue), b.name("dead", queue))
	}
	harmful := map[string]bool{}
	for _, name := range names {
		for key, value := range definitionFor(name) {
			if key == "expires" || key == ttlKey || key == "delivery-limit" || strings.HasPrefix(key, "max-length") || value == "drop-head" {
				harmful[key] = true
			}
		}
	}
	findings = append(findings, doctor.Check("policies", fmt.Sprintf("keys that can drop tasks: %v", slices.Sorted(maps.Keys(harmful))), len(harmful) == 0,
		doctor.Failure, "keep such policies from matching ^"+b.name()))
	for _, delay := range delays {
		name := b.name("delay", delay)
		ttl := definitionFor(name)[ttlKey]
		findings = append(findings, doctor.Check("named delay", fmt.Sprintf("%s has message-ttl=%v", name, ttl), ttl != nil, doctor.Failure,
			fmt.Sprintf(`rabbitmqctl set_policy --apply-to queues --priority 100 %s '^%[1]s$' '{"message-ttl": 1800000}'`, name)))
	}
	return findings
}

// readPolicies returns a function that gives the definition which applies to a queue.
func (b *broker) readPolicies(ctx context.Context) (func(queue string) map[string]any, error) {
	if b.management == nil {
		return nil, errors.New("the management API's address is not known")
	}
	var policies []policy
	body, err := b.management.call(ctx, http.MethodGet, "", nil)
	if err == nil {
		err = json.Unmarshal(body, &policies)
	}
	if err != nil {
		return nil, err
	}
	policies = slices.DeleteFunc(policies, func(p policy) bool { return p.ApplyTo == "exchanges" })
	slices.SortFunc(policies, func(a, b policy) int { return cmp.Compare(b.Priority, a.Priority) })
	patterns := make([]*regexp.Regexp, len(policies))
	for i, p := range policies {
		if patterns[i], err = regexp.Compile(p.Pattern); err != nil { // the broker's dialect has lookahead, for one
			return nil, fmt.Errorf("cannot tell which queues the pattern %s matches", p.Pattern)
		}
	}
	return func(queue string) map[string]any {
		for i, pattern := range patterns {
			if pattern.MatchString(queue) {
				return policies[i].Definition
			}
		}
		return nil
	}, nil
}
