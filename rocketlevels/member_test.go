package rocketlevels

import (
	"testing"

	"github.com/tarry-go/tarry/internal/tarrytest"
)

// The client follows each change of share with a heartbeat. If the broker handles
// that after the connection's end, it lists the member for two more minutes, and
// nobody reads its share.
func TestLateRebalanceGivesALeavingMemberNothing(t *testing.T) {
	t.Parallel()
	_, b := isolate(t, "rocketmq")
	topic := b.topic(tasksTopic, "default")
	tarrytest.Must(t, b.ensure(t.Context(), topic))
	queues, err := b.queuesOf(t.Context(), topic)
	tarrytest.Must(t, err)
	m, err := join(t.Context(), b, "default")
	tarrytest.Must(t, err)
	tarrytest.Eventually(t, "the member's share", m.leads.Load)

	tarrytest.Must(t, m.leave())
	if share := m.allocate(b.topic(workersGroup, "default"), "self", queues, []string{"self"}); len(share) > 0 {
		t.Errorf("the member took back %d message queues", len(share))
	}
}
