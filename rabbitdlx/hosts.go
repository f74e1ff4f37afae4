package rabbitdlx

import (
	"math/rand/v2"
	"time"

	"github.com/tarry-go/tarry/internal/hedge"
)

// headStart is how long a host has to answer before the next is tried beside it.
const headStart = 200 * time.Millisecond

func sameHeadStart(string) time.Duration { return headStart }

// newHosts begins at any of a cluster's nodes, so that processes spread out.
func newHosts(addresses []string) *hedge.Hosts {
	return hedge.NewHosts(addresses, rand.N(len(addresses)))
}
