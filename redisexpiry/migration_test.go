package redisexpiry

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

// A migration moves the slot of a new queue, for a user with the least rights.
// All go between the same two nodes, so that several can run at once.
type migration struct {
	t                     *testing.T
	cluster               *redis.ClusterClient
	source, target        *redis.Client
	url, namespace, queue string
	slot                  int64
	end                   func()
}

func newMigration(t *testing.T) *migration {
	m := &migration{t: t, cluster: newClusterClient(t)}
	m.url, m.namespace = clusterUser(t, m.cluster, leastACL(t)+clusterACL(t))
	owner := func(key string) *redis.Client {
		node, err := m.cluster.MasterForKey(t.Context(), key)
		tarrytest.Must(t, err)
		return node
	}
	m.source, m.target = owner("a"), owner("b")
	for m.queue = rand.Text(); owner(m.queue) != m.source; {
		m.queue = rand.Text()
	}
	m.slot = m.source.ClusterKeySlot(t.Context(), m.queue).Val()
	return m
}

func (m *migration) setSlot(on *redis.Client, state string, node *redis.Client) {
	ctx := context.WithoutCancel(m.t.Context())
	tarrytest.Must(m.t, on.Do(ctx, "CLUSTER", "SETSLOT", m.slot, state, node.ClusterMyID(ctx).Val()).Err())
}

func (m *migration) begin() {
	m.setSlot(m.target, "IMPORTING", m.source)
	m.setSlot(m.source, "MIGRATING", m.target)
	m.end = sync.OnceFunc(func() {
		m.move(m.keysLeft()...)
		m.setSlot(m.target, "NODE", m.target)
		m.setSlot(m.source, "NODE", m.target)
	})
	m.t.Cleanup(m.end)
}

func (m *migration) keysLeft() []string {
	keys, err := m.source.ClusterGetKeysInSlot(context.WithoutCancel(m.t.Context()), int(m.slot), 1000).Result()
	tarrytest.Must(m.t, err)
	return keys
}

// move fails if the target has a key already, as redis-cli does.
func (m *migration) move(keys ...string) {
	host, port, _ := net.SplitHostPort(m.target.Options().Addr)
	for _, key := range keys {
		tarrytest.Must(m.t, m.source.Migrate(context.WithoutCancel(m.t.Context()), host, port, key, 0, tarrytest.Patience).Err())
	}
}

func TestMigrationStoppedAtEachKey(t *testing.T) {
	// These need no key that the source lacks.
	onSource := []string{"put", "replace", "claim", "done", "retry", "dead", "release", "extend", "mixed", "declare", "resume"}
	var running sync.WaitGroup
	defer running.Wait()
	for _, test := range []struct{ moved, mustWork []string }{
		{nil, onSource},
		{[]string{"tasks"}, []string{"extend"}},
		{[]string{"due"}, []string{"done", "dead", "extend"}},
		{[]string{"leases"}, []string{"put"}},
		{[]string{"claims"}, []string{"put"}},
		{[]string{"dead", "alarm"}, []string{"put", "replace", "claim", "done", "retry", "extend"}},
		{[]string{"tasks", "due", "leases", "dead"}, nil},
		{[]string{"every key"}, append([]string{"keep", "cancel", "stop", "move", "book"}, onSource...)},
	} {
		running.Go(func() {
			t.Run(fmt.Sprint(test.moved), func(t *testing.T) {
				m := newMigration(t)
				s := newScenario(t, m.cluster, m.url, m.namespace, m.queue)
				m.begin()
				for _, name := range test.moved {
					if name == "every key" {
						m.move(m.keysLeft()...)
					} else {
						m.move(s.prefix + name)
					}
				}
				failed := s.attempt()
				for name, err := range failed {
					if slices.Contains(test.mustWork, name) || errors.Is(err, backend.ErrInvalid) {
						t.Errorf("%s: %v", name, err)
					}
				}
				m.end()
				s.finish(failed)
			})
		})
	}
}

func TestPauseHoldsWhileItsSlotMigrates(t *testing.T) {
	for _, first := range []string{"claims", "due"} {
		m := newMigration(t)
		url := tarrytest.With(m.url, "sweep=10ms")
		s := tarrytest.Open(t, url)
		// A running task gives the source every key that a claim needs.
		tarrytest.Schedule(t, s, tarry.Task{Queue: m.queue})
		tarrytest.Fetch(t, tarrytest.Consume(t, tarrytest.With(url, "lease=1h"), m.queue), 1)
		tarrytest.Must(t, tarry.Pause(t.Context(), s, m.queue))
		task := tarrytest.Schedule(t, s, tarry.Task{Queue: m.queue})
		w := tarrytest.Work(t, s, m.queue, nil)
		for _, step := range []func(){
			m.begin, func() { m.move(queuePrefix(m.namespace, m.queue) + first) }, func() { m.move(m.keysLeft()...) }, func() { m.end() },
		} {
			step()
			time.Sleep(500 * time.Millisecond)
		}
		if w.Distinct() > 0 {
			t.Errorf("with %s moved first, a task ran in the pause", first)
		}
		tarrytest.Must(t, tarry.Resume(t.Context(), s, m.queue))
		w.Await(task.ID, 1)
	}
}

func TestEmptyQueueWorksWhileItsSlotMigrates(t *testing.T) {
	m := newMigration(t)
	m.begin()
	expectWakeUps(t, m.url, m.queue)
}

func TestMigrationUnderLoad(t *testing.T) {
	m := newMigration(t)
	producer := tarrytest.Open(t, m.url)
	w := tarrytest.Work(t, tarrytest.Open(t, m.url), m.queue, func(context.Context, tarry.Delivery) error {
		time.Sleep(20 * time.Millisecond)
		return nil
	})
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var tasks []tarry.Task
	var producing sync.WaitGroup
	producing.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
			// A machine that stalls may keep the keys apart for longer than a call waits.
			if task, err := producer.Schedule(t.Context(), tarry.Task{Queue: m.queue, Delay: 30 * time.Millisecond}); err == nil {
				tasks = append(tasks, task)
			}
		}
	})
	awaitProgress := func() {
		before := w.Distinct()
		tarrytest.Eventually(t, "more tasks to run", func() bool { return w.Distinct() > before+3 })
	}
	awaitProgress()
	m.begin()
	for _, key := range m.keysLeft() {
		time.Sleep(50 * time.Millisecond)
		m.move(key)
	}
	awaitProgress()
	awaitProgress()
	m.end()
	awaitProgress()
	stop()
	producing.Wait()
	tarrytest.ExpectOnce(t, tasks, w)
}
