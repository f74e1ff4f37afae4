package rabbitdlx

import (
	"context"
	"fmt"
	"net/http/httptrace"
	"time"

	"github.com/tarry-go/tarry/backend"
)

// checkDeliveryLimit refuses to read a dead queue that a policy limits. The broker
// counts each reading against every task that is put back, and drops those that
// pass the limit. AMQP does not show policies, so where the management API does not
// either, the reading goes ahead.
func (b *broker) checkDeliveryLimit(ctx context.Context, q *deadQueue, name string) error {
	if b.classic || time.Since(q.policiesHidden) < time.Minute {
		return nil
	}
	asking, cancel := context.WithCancel(ctx)
	defer cancel()
	unreachable := time.AfterFunc(2*time.Second, cancel) // a firewall may drop what is sent to the API
	defer unreachable.Stop()
	asking = httptrace.WithClientTrace(asking, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { unreachable.Stop() }})

	for _, set := range policySets() {
		if set.read(asking, b.management) != nil {
			if ctx.Err() == nil {
				q.policiesHidden = time.Now()
			}
			return ctx.Err()
		}
		for _, h := range b.harms(set, name) {
			if h.key == "delivery-limit" {
				return fmt.Errorf("%w policy: %s sets delivery-limit, so reading %s could drop its tasks; to exempt the namespace, run: %s",
					backend.ErrInvalid, h.policy, name, b.exemption(set, h, nil))
			}
		}
	}
	return nil
}
