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

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tarry-go/tarry/internal/doctor"
)

// Examine implements doctor.Patient, for every queue of the namespace.
func (b *broker) Examine(ctx context.Context, _ []string) (findings []doctor.Finding, err error) {
	var delays []string
	err = b.withConnection(ctx, func(conn *amqp.Connection) error {
		version, _ := conn.Properties["version"].(string)
		findings = append(findings, doctor.Version("RabbitMQ", version, "3.10"),
			doctor.Check("persistence", fmt.Sprintf("classic=%t", b.classic), !b.classic, doctor.Warning, "use quorum queues, or a crash can lose a task between two queues"))
		return b.declare(conn, func(d *declarer) {
			var queues []string
			queues, delays = d.listed()
			missing := slices.DeleteFunc(slices.Clone(queues), func(q string) bool { return d.exists(b.name("queue", q)) && d.exists(b.name("dead", q)) })
			parked := d.queue(b.name("parked"), nil)
			findings = append(findings,
				doctor.Check("routes", fmt.Sprintf("%d queues, of which these are missing: %v", len(queues), missing), len(missing) == 0, doctor.Failure,
					"start a worker for each, which declares it again"),
				doctor.Check("parked tasks", fmt.Sprintf("%d in %s", parked, b.name("parked")), parked == 0, doctor.Failure,
					"start a worker for the queue in their routing key, which takes them back"))
		})
	})
	if err != nil {
		return findings, describe("examine the broker", err)
	}
	return append(findings, b.examinePolicies(ctx, delays)...), nil
}

// examinePolicies looks for those that undo the queues' arguments.
func (b *broker) examinePolicies(ctx context.Context, delays []string) (findings []doctor.Finding) {
	var policies []policy
	err := errNoManagement
	if b.management != nil {
		var body []byte
		if body, err = b.management.call(ctx, http.MethodGet, "", nil); err == nil {
			err = json.Unmarshal(body, &policies)
		}
	}
	if err != nil {
		return []doctor.Finding{{Check: "policies", Status: doctor.Unknown, Found: err.Error(), Fix: "look at rabbitmqctl list_policies"}}
	}
	slices.SortFunc(policies, func(a, b policy) int { return cmp.Compare(b.Priority, a.Priority) })
	definitionFor := func(queue string) map[string]any {
		for _, p := range policies {
			if matches, _ := regexp.MatchString(p.Pattern, queue); matches && p.ApplyTo != "exchanges" {
				return p.Definition
			}
		}
		return nil
	}
	harmful := map[string]bool{}
	for _, queue := range []string{b.rungName(rungs.Rungs[0]), b.name("queue", "default"), b.name("dead", "default"), b.name("parked")} {
		for key, value := range definitionFor(queue) {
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

var errNoManagement = errors.New("the management API's address is not known")
