package kafkawheel

import (
	"context"
	"testing"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/internal/tarrytest"
)

// A rebalance waits for every member, and for a crashed one until its session ends.
func TestHandlerOutlastsARebalanceThatWaitsForAnother(t *testing.T) {
	f := newFixture(t, 1)
	s := tarrytest.Open(t, f.url)
	finish, ended := make(chan struct{}), make(chan error, 10)
	w := tarrytest.Work(t, s, "", func(ctx context.Context, _ tarry.Delivery) error {
		select {
		case <-finish:
		case <-ctx.Done():
		}
		ended <- context.Cause(ctx)
		return nil
	})
	task := tarrytest.Schedule(t, s, tarry.Task{})
	w.Await(task.ID, 1)

	crashed := &member{consumer: f.newConsumer(t.Context(), "default", f.topic), group: f.name(workersGroup, "default"), session: f.config.Lease + time.Second}
	tarrytest.Must(t, crashed.join(t.Context(), false))
	tarrytest.Must(t, crashed.Close())
	restarted, err := f.Consume(t.Context(), "default")
	tarrytest.Must(t, err)
	defer restarted.Close()

	// A claim that lapsed meanwhile is found out by now.
	w.Await(tarrytest.Schedule(t, s, tarry.Task{}).ID, 1)
	close(finish)
	if err := <-ended; err != nil || len(w.Runs(task.ID)) != 1 {
		t.Errorf("the handler ended with %v, and ran %d times", err, len(w.Runs(task.ID)))
	}
}
