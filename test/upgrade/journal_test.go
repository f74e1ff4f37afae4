package upgrade

import (
	"testing"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/test/internal/release"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

// The first release cannot check a task against the journal, so it must not run one.
func TestTheFirstReleaseKeepsAJournaledTaskAsDead(t *testing.T) {
	first := release.Build(t, release.Commits[0])
	tarrytest.EachServer(t, []string{"rabbitmq", "rocketmq"}, func(t *testing.T, url string) {
		url, _ = tarrytest.Isolate(t, url)
		s, old := tarrytest.Open(t, tarrytest.With(url, "journal=true")), first.Open(t, url)
		task := tarrytest.Schedule(t, s, newTask("journaled", time.Second))
		old.Work(1)
		dead := awaitDead(t, s)
		old.Stop()
		if starts := old.Starts(); len(starts) > 0 {
			t.Errorf("the first release ran %+v", starts)
		}
		expectWhole(t, dead[0].Delivery, task)
		tarrytest.Must(t, tarry.Revive(t.Context(), s, dead...))
		tarrytest.Work(t, s, "", nil).Await(task.ID, 1)
	})
}
