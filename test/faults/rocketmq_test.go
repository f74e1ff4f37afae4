package faults_test

import (
	"testing"

	"github.com/tarry-go/tarry/conformance/faults"
)

func TestRocketMQ(t *testing.T) { strikeRocketMQ(t, func(url string) string { return url }) }

func TestRocketMQJournal(t *testing.T) { strikeRocketMQ(t, withJournal) }

func strikeRocketMQ(t *testing.T, configure func(url string) string) {
	t.Parallel()
	s := startServer(t, "rocketmq")
	run(t, faults.Config{URL: configure(s.vars["ROCKETMQ"]), Faults: s.faults("rocketmq", s.advertisedProxy(s.vars["ROCKETMQ_BROKER"]))})
}

func TestRocketMQCluster(t *testing.T) {
	c := startRocketCluster(t)
	t.Run("Storm", func(t *testing.T) { c.storm(t, faults.Config{URL: c.namespace(t), Faults: c.soakFaults()}) })
	t.Run("Journal", func(t *testing.T) {
		c.storm(t, faults.Config{URL: withJournal(c.namespace(t)), Faults: c.soakFaults()})
	})
	t.Run("Deploys", func(t *testing.T) { c.deploys(t, c.namespace(t)) })
	if *soak > 0 {
		return
	}
	t.Run("HostsThatHang", c.testHostsThatHang)
	t.Run("MasterRestart", c.testMasterRestart)
	t.Run("DrainedBroker", c.testDrainedBroker)
	t.Run("GroupsMadeInAdvance", c.testGroupsMadeInAdvance)
	t.Run("BusyBrokers", c.testBusyBrokers)
	t.Run("Doctor", c.testDoctor)
}
