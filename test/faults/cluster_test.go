package faults_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/tarry-go/tarry/conformance/faults"
	"github.com/tarry-go/tarry/internal/retry"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

// A cluster is a server of several nodes, which faults strike one at a time.
type cluster struct {
	*server
	nodes []string // their processes

	// leader names the node that most depends on.
	leader func(ctx context.Context) (string, error)
	// whole says what is amiss, until every node serves and has caught up.
	whole func(ctx context.Context) error
}

// storm runs the faults of nodes beside those of workers.
func (c cluster) storm(t *testing.T, config faults.Config) {
	random := rand.New(rand.NewPCG(*seed, 0))
	anyNode := func(context.Context) (string, error) { return c.nodes[random.IntN(len(c.nodes))], nil }
	config.Faults = append(config.Faults,
		c.strike("kill -9 of a leader", c.leader, "crash", "restart"),
		c.strike("SIGSTOP of a leader", c.leader, "stall", "resume"),
		faults.Fault{Name: "a rolling restart of the nodes", Begin: c.restartEach})
	if *soak > 0 {
		config.MinTasks, config.MinFaults = 250_000, 50
		config.Faults = append(config.Faults,
			c.strike("kill -9 of a node", anyNode, "crash", "restart"),
			c.strike("SIGSTOP of a node", anyNode, "stall", "resume"))
	}
	tarrytest.Must(t, c.awaitWhole(t.Context()))
	run(t, config)
}

// deploys runs graceful deploys, and no fault.
func (c cluster) deploys(t *testing.T, url string) {
	config := faults.Config{URL: url, Deploys: 1, SlowTask: 5 * time.Second}
	if *soak > 0 {
		config = faults.Config{URL: url, Deploys: 10, SlowTask: 10 * time.Second, Rate: 500, Series: fewSeries, MaxLateness: 2 * time.Second}
	}
	tarrytest.Must(t, c.awaitWhole(t.Context()))
	run(t, config)
}

// strike is a fault made of two commands of the script.
func (c cluster) strike(name string, choose func(context.Context) (string, error), harm, mend string) faults.Fault {
	var node string
	return faults.Fault{
		Name: name,
		Begin: func(ctx context.Context) (err error) {
			if node, err = choose(ctx); err != nil {
				return err
			}
			return c.tell(ctx, node, harm)
		},
		End: func(ctx context.Context) error { return c.mend(ctx, node, mend) },
	}
}

func (c cluster) restartEach(ctx context.Context) error {
	for _, node := range c.nodes {
		if err := c.tell(ctx, node, "stop"); err != nil {
			return err
		}
		if err := c.mend(ctx, node, "restart"); err != nil {
			return err
		}
	}
	return nil
}

func (c cluster) tell(ctx context.Context, node, command string) error {
	_, err := c.script(ctx, command, c.name, node)
	return err
}

func (c cluster) mend(ctx context.Context, node, command string) error {
	if err := c.tell(ctx, node, command); err != nil {
		return err
	}
	return c.awaitWhole(ctx)
}

func (c cluster) awaitWhole(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	for {
		err := c.whole(ctx)
		if err == nil {
			return nil
		}
		if retry.Sleep(ctx, 300*time.Millisecond) != nil {
			return fmt.Errorf("the cluster did not recover: %w", err)
		}
	}
}
