package rocketlevels

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/retry"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

// blocking returns a handler in which the task "slow" lasts until finish is called.
func blocking(t *testing.T) (h tarry.Handler, finish func()) {
	running, finish := context.WithCancel(t.Context())
	return func(ctx context.Context, d tarry.Delivery) error {
		if d.ID != "slow" {
			return nil
		}
		select {
		case <-running.Done():
		case <-ctx.Done():
			t.Errorf("the slow handler was cancelled: %v", context.Cause(ctx))
		}
		return nil
	}, finish
}

// scheduleApart reaches every message queue, which a batch may not.
func scheduleApart(t *testing.T, s tarry.Scheduler, prefix string, n int) (tasks []tarry.Task) {
	for i := range n {
		tasks = append(tasks, tarrytest.Schedule(t, s, tarry.Task{ID: fmt.Sprint(prefix, i)}))
	}
	return tasks
}

// awaitSaved waits until the workers' offsets have passed all that has been sent so far,
// and returns the message queues. It sends nothing itself, so no save is then under way.
func awaitSaved(t *testing.T, b *rocketBackend) []messageQueue {
	t.Helper()
	topic, group := b.topic(tasksTopic, "default"), b.topic(workersGroup, "default")
	route, err := b.awaitRoute(t.Context(), topic)
	tarrytest.Must(t, err)
	mqs := readable(topic, route)
	for _, mq := range mqs {
		conn, err := b.connTo(t.Context(), mq)
		tarrytest.Must(t, err)
		batch, err := b.peek(t.Context(), group, mq, 0)
		tarrytest.Must(t, err)
		tarrytest.Eventually(t, "an offset to reach the end", func() bool {
			offset, _, err := conn.Offset(t.Context(), group, mq.Queue)
			return err == nil && offset >= batch.End
		})
	}
	return mqs
}

func TestSlowTaskHoldsBackNoOffsetAndOutlivesItsWorker(t *testing.T) {
	t.Parallel()
	url, b := isolate(t, "rocketmq", "lease=2s")
	s := tarrytest.Open(t, url)
	ctx, cancel := context.WithTimeout(t.Context(), tarrytest.Patience)
	defer cancel()
	opened, err := b.Consume(ctx, "default")
	tarrytest.Must(t, err)
	victim, _ := opened.(*consumer)
	kill := sync.OnceFunc(func() {
		victim.end() // it can send and save no more
		tarrytest.Must(t, victim.Close())
	})
	defer kill()

	slow := tarrytest.Schedule(t, s, tarry.Task{ID: "slow"})
	for left := len(scheduleApart(t, s, "quick-", 100)); left > 0; {
		claims, err := victim.Fetch(ctx, 1)
		tarrytest.Must(t, err)
		if claims[0].ID != slow.ID {
			tarrytest.Must(t, victim.Settle(ctx, []backend.Outcome{{Claim: claims[0], Action: backend.Done}})[0])
			left--
		}
	}
	awaitSaved(t, b)
	kill()
	heir := tarrytest.Work(t, s, "", nil)
	tarrytest.ExpectOnce(t, []tarry.Task{slow}, heir)
	if heir.Distinct() != 1 {
		t.Errorf("%d finished tasks ran again", heir.Distinct()-1)
	}
}

// The task outlasts several copies, and each is read by a worker that did not send it.
func TestSlowTaskRunsOnceThroughDeploys(t *testing.T) {
	t.Parallel()
	for name, params := range map[string][]string{"levels": nil, "timers": {"timers=true"}, "a level that is shorter than the table says": {"levels=5s"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url, _ := isolate(t, "rocketmq", append(params, "lease=10s")...)
			s := tarrytest.Open(t, url)
			handler, finish := blocking(t)
			first := tarrytest.Work(t, s, "", handler, tarry.Grace(tarrytest.Patience))
			tasks, workers := []tarry.Task{tarrytest.Schedule(t, s, tarry.Task{ID: "slow"})}, []*tarrytest.Worker{first}
			first.Await("slow", 1)
			drained := make(chan error, 1)
			go func() { drained <- first.Stop() }()
			for began := time.Now(); time.Since(began) < minCopyDelay+time.Second; {
				w := tarrytest.Work(t, s, "", nil)
				tasks, workers = append(tasks, scheduleApart(t, s, fmt.Sprint(len(workers), "-"), 20)...), append(workers, w)
				tarrytest.AwaitAll(t, tasks, workers...)
				tarrytest.Must(t, errors.Join(retry.Sleep(t.Context(), time.Second), w.Stop()))
			}
			finish()
			tarrytest.Must(t, <-drained)
			workers = append(workers, tarrytest.Work(t, s, "", nil))
			tasks = append(tasks, tarrytest.Schedule(t, s, tarry.Task{ID: "after the last copy", Delay: minCopyDelay + 2*time.Second}))
			tarrytest.ExpectOnce(t, tasks, workers...)
		})
	}
}

func TestBusyWorkerPassesOnItsTasks(t *testing.T) {
	t.Parallel()
	url, _ := isolate(t, "rocketmq")
	s := tarrytest.Open(t, url)
	handler, finish := blocking(t)
	defer finish()
	busy := tarrytest.Work(t, s, "", handler, tarry.Concurrency(1))
	busy.Await(tarrytest.Schedule(t, s, tarry.Task{ID: "slow"}).ID, 1)
	idle := tarrytest.Work(t, s, "", nil)
	tarrytest.AwaitAll(t, scheduleApart(t, s, "quick-", 40), idle)
}

// A worker's load is of due tasks, and must not keep it from pulling the others.
func TestBurstIsInHandBeforeItIsDue(t *testing.T) {
	t.Parallel()
	url, b := isolate(t, "rocketmq", "levels=1m") // so the last minute is the worker's
	due := time.Now().Add(time.Minute)
	tasks := slices.Repeat([]tarry.Task{{At: due, Payload: make([]byte, 1<<10)}}, 4000)
	_, err := tarrytest.Open(t, url).ScheduleBatch(t.Context(), tasks)
	tarrytest.Must(t, err)
	opened, err := b.Consume(t.Context(), "default")
	tarrytest.Must(t, err)
	defer opened.Close()
	c, _ := opened.(*consumer)
	tarrytest.Eventually(t, "the tasks to be pulled", func() bool { return len(c.ledger.claims()) == len(tasks) })
}

func TestTopicMadeAgain(t *testing.T) {
	t.Parallel()
	// The new topic ends before the old offsets, or overtakes them.
	for _, after := range []int{20, 400} {
		t.Run(fmt.Sprint(after, " tasks"), func(t *testing.T) {
			t.Parallel()
			url, b := isolate(t, "rocketmq")
			s := tarrytest.Open(t, url)
			w := tarrytest.Work(t, s, "", nil)
			tarrytest.AwaitAll(t, scheduleApart(t, s, "before-", 200), w)
			topic := b.topic(tasksTopic, "default")
			conn, err := b.connTo(t.Context(), ensure(t, b, topic)[0])
			tarrytest.Must(t, err)
			tarrytest.Must(t, conn.DeleteTopic(t.Context(), topic))
			tarrytest.ExpectOnce(t, scheduleApart(t, s, "after-", after), w)
		})
	}
}

// A member that came and went has marked the new topic before the owner saw the old one go.
func TestTopicMadeAgainAndMarkedByAnother(t *testing.T) {
	t.Parallel()
	url, b := isolate(t, "rocketmq")
	s := tarrytest.Open(t, url)
	w := tarrytest.Work(t, s, "", nil)
	tarrytest.AwaitAll(t, scheduleApart(t, s, "before-", 200), w)
	topic, mqs := b.topic(tasksTopic, "default"), awaitSaved(t, b)
	conn, err := b.connTo(t.Context(), mqs[0])
	tarrytest.Must(t, err)
	tarrytest.Must(t, errors.Join(conn.DeleteTopic(t.Context(), topic), b.probe(t.Context(), mqs[0])))
	for _, mq := range mqs {
		tarrytest.Must(t, conn.SaveOffset(t.Context(), b.topic(workersGroup, "default"), markQueue(mq.Queue), markOf("another")))
	}
	tarrytest.AwaitAll(t, scheduleApart(t, s, "after-", 400), w)
}

func TestAllocationsCoverEachQueueOnce(t *testing.T) {
	for want, members := range map[string]int{"[[0 1 2 3]]": 1, "[[0 1] [2] [3]]": 3, "[[0] [1] [2] [3] [] []]": 6} {
		var allocations [][]int
		for i := range members {
			allocations = append(allocations, allocateAveragely([]int{0, 1, 2, 3}, i, members))
		}
		if got := fmt.Sprint(allocations); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
