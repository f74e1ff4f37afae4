package rabbitdlx

import (
	"math/rand/v2"
	"time"
)

// A suspicion is how likely it is that a task crashes its workers. A quorum queue counts a
// crash against every task that the dead worker had prefetched, and counts a delivery that
// crosses the cancel of a subscription too. So most that it has counted are harmless.
type suspicion int

const (
	unsuspected suspicion = iota
	returned              // it was counted three times, and then sent through the shortest rung
	scattered             // it was counted again, and then delayed by chance, to part it from the others
)

// suspicionHeaders carry a suspicion from one message to the next.
var suspicionHeaders = map[suspicion]string{returned: "tarry-returned", scattered: "tarry-suspect"}

// mayKillWorkers reports whether a task's delivery count calls for more suspicion. A worker
// that has itself just reconnected knows a likelier cause for that count.
func (s *session) mayKillWorkers(in incoming) bool {
	counted := in.deliveryCount >= 3 || in.deliveryCount > 0 && in.suspicion != unsuspected
	return counted && in.err == nil && time.Since(s.reconnected) > time.Minute
}

// raiseSuspicion charges an attempt only to a task that is in a crash after it was scattered.
func raiseSuspicion(in incoming) outgoing {
	if in.suspicion == scattered {
		in.Attempt++
	}
	in.suspicion = min(in.suspicion+1, scattered)
	out := in.toOutgoing()
	// Sent back at once, it could kill this worker before the broker has the acknowledgement
	// of the message that it replaces, and each such crash would leave one copy more.
	out.due = time.Now().Add(time.Second)
	if in.suspicion == scattered {
		out.due = out.due.Add(rand.N(10 * time.Second))
	}
	return out
}
