package faulttest

import (
	"testing"

	"github.com/tarry-go/tarry/conformance/faults"
)

func TestRocketMQ(t *testing.T) {
	t.Parallel()
	s := startServer(t, "rocketmq")
	run(t, faults.Config{URL: s.vars["ROCKETMQ"], KnownToExceed: rebalances, Faults: s.faults("rocketmq", s.advertisedProxy(s.vars["ROCKETMQ_BROKER"]))})
}
