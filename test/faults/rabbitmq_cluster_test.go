package faults_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/backend/doctor"
	"github.com/tarry-go/tarry/conformance"
	"github.com/tarry-go/tarry/conformance/faults"
	"github.com/tarry-go/tarry/internal/dsn"
	"github.com/tarry-go/tarry/internal/retry"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

type rabbitCluster struct {
	cluster
	url  string
	apis []string // of each node
}

func TestRabbitMQCluster(t *testing.T) {
	s := startServer(t, "rabbitmq-cluster")
	c := &rabbitCluster{url: s.vars["RABBITMQ_CLUSTER"]}
	_, apis, _ := strings.Cut(c.url, "management=")
	c.apis = strings.Split(apis, ",")
	c.cluster = cluster{server: s, nodes: []string{"node1", "node2", "node3"}, leader: c.busiestLeader, whole: c.allOnline}
	isolated := func(t *testing.T) string {
		url, _ := tarrytest.Isolate(t, c.url)
		return url
	}
	t.Run("ClassicQueuesFailDoctor", func(t *testing.T) { classicQueuesFailDoctor(t, isolated(t)) })
	t.Run("DeadTasksThroughAnyNode", func(t *testing.T) {
		report, err := conformance.Run(t.Context(), conformance.FromURL(c.url), conformance.Options{Cases: []string{"DeadTogether"}})
		tarrytest.Must(t, err)
		if !report.Cases[0].Passed {
			t.Error(report.Cases[0].Failure)
		}
	})
	t.Run("FrozenFollower", func(t *testing.T) { c.frozenFollower(t, isolated(t)) })
	t.Run("NodeWithNoJournalReplica", func(t *testing.T) { c.nodeWithNoJournalReplica(t) })
	t.Run("JournalLosesItsLeader", func(t *testing.T) { c.journalLosesItsLeader(t, withJournal(isolated(t))) })
	t.Run("Deploys", func(t *testing.T) { c.deploys(t, isolated(t)) })
	t.Run("Storm", func(t *testing.T) { c.storm(t, faults.Config{URL: isolated(t), CountsCrashes: true}) })
	t.Run("Journal", func(t *testing.T) { c.storm(t, faults.Config{URL: withJournal(isolated(t)), CountsCrashes: true}) })
}

func classicQueuesFailDoctor(t *testing.T, url string) {
	b, err := backend.Open(t.Context(), tarrytest.With(url, "classic=true"), backend.Config{NoCreate: true})
	tarrytest.Must(t, err)
	defer b.Close()
	examiner, _ := b.(doctor.Examiner)
	findings, err := examiner.Examine(t.Context(), nil)
	if !slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Check == "persistence" && f.Status == doctor.Failure }) {
		t.Errorf("got %+v (%v), want persistence to fail", findings, err)
	}
}

// frozenFollower has new processes schedule while a node hangs. Whatever waits for that
// node waits for a minute, until the others give it up.
func (c *rabbitCluster) frozenFollower(t *testing.T, url string) {
	first := tarrytest.Open(t, dsn.SplitHosts(url)[0]) // whose node leads the queues that it makes
	w := tarrytest.Work(t, first, "", nil)
	task := tarry.Task{Delay: 2500 * time.Millisecond}
	w.Await(tarrytest.Schedule(t, first, task).ID, 1)
	w.Await(tarrytest.Schedule(t, first, tarry.Task{Delay: 1200 * time.Millisecond}).ID, 1)

	tarrytest.Must(t, c.tell(t.Context(), "node3", "stall"))
	defer func() { tarrytest.Must(t, c.mend(context.WithoutCancel(t.Context()), "node3", "resume")) }()
	var tasks []tarry.Task
	for range 6 { // each starts at a host of its own
		ctx, cancel := context.WithTimeout(t.Context(), retry.CallTimeout-time.Second)
		defer cancel()
		s, err := tarry.Open(ctx, url)
		tarrytest.Must(t, err)
		scheduled, err := s.Schedule(ctx, task)
		tarrytest.Must(t, errors.Join(err, s.Close()))
		tasks = append(tasks, scheduled)
	}
	tarrytest.AwaitAll(t, tasks, w)
}

// nodeWithNoJournalReplica has workers begin at a node that joined after the stream was made.
func (c *rabbitCluster) nodeWithNoJournalReplica(t *testing.T) {
	url, namespace := tarrytest.Isolate(t, withJournal(c.url))
	producer := tarrytest.Open(t, dsn.SplitHosts(url)[0])
	tarrytest.Schedule(t, producer, tarry.Task{ID: "first", Delay: time.Hour})
	for _, node := range c.nodes[1:] {
		_, err := c.command(t.Context(), c.vars["RABBITMQ_CLUSTER_WRAPPER"]+"node1", "rabbitmq-streams", "delete_replica", namespace+"/journal/default", node+"@localhost")
		tarrytest.Must(t, err)
	}
	for range 6 { // each starts at a host of its own
		w := tarrytest.Work(t, tarrytest.Open(t, url), "", nil)
		w.Await(tarrytest.Schedule(t, producer, tarry.Task{}).ID, 1)
		tarrytest.Must(t, w.Stop())
	}
}

// journalLosesItsLeader has a mark in flight at that moment, from a producer that has sent
// far more tasks than marks, and keeps its connection.
func (c *rabbitCluster) journalLosesItsLeader(t *testing.T, url string) {
	ctx, hosts := t.Context(), dsn.SplitHosts(url)
	tarrytest.Must(t, tarrytest.Open(t, hosts[0]).Cancel(ctx, "", "first")) // a stream is led by the node that made it
	producer := tarrytest.Open(t, hosts[1])
	tarrytest.ScheduleMany(t, producer, 2000, tarry.Task{ID: "distant", Delay: time.Hour})

	tarrytest.Must(t, c.tell(ctx, "node1", "stall"))
	brief, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if producer.Cancel(brief, "", "in flight") == nil {
		t.Error("a mark was stored while its stream's leader was stopped")
	}
	tarrytest.Must(t, errors.Join(c.tell(ctx, "node1", "crash"), c.mend(ctx, "node1", "restart")))

	w := tarrytest.Work(t, tarrytest.Open(t, url), "", nil)
	tarrytest.Schedule(t, producer, tarry.Task{ID: "cancelled", Delay: 6 * time.Second})
	tarrytest.Must(t, producer.Cancel(ctx, "", "cancelled"))
	w.Await(tarrytest.Schedule(t, producer, tarry.Task{ID: "kept", Delay: 8 * time.Second}).ID, 1)
	if runs := w.Runs("cancelled"); len(runs) > 0 {
		t.Errorf("a task ran %d times after it was cancelled", len(runs))
	}
}

type quorumQueue struct {
	Name, Type, Leader string
	Online             []string
}

func (c *rabbitCluster) ask(ctx context.Context, node int, path string, answer any) error {
	ctx, cancel := context.WithTimeout(ctx, retry.CallTimeout)
	defer cancel()
	uri, uriErr := amqp.ParseURI(dsn.SplitHosts(c.url)[node])
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.apis[node]+"/api/"+path, nil)
	if err := errors.Join(uriErr, err); err != nil {
		return err
	}
	request.SetBasicAuth(uri.Username, uri.Password)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answers %s with %s", c.nodes[node], path, response.Status)
	}
	return json.NewDecoder(response.Body).Decode(answer)
}

func (c *rabbitCluster) quorumQueues(ctx context.Context) (queues []quorumQueue, err error) {
	err = c.ask(ctx, 0, "queues?disable_stats=true", &queues)
	return slices.DeleteFunc(queues, func(q quorumQueue) bool { return q.Type != "quorum" }), err
}

// busiestLeader names the node that leads the queue which the storm's workers share.
func (c *rabbitCluster) busiestLeader(ctx context.Context) (string, error) {
	queues, err := c.quorumQueues(ctx)
	for _, q := range queues {
		if node, _, ok := strings.Cut(q.Leader, "@"); ok && strings.HasSuffix(q.Name, "/queue/storm") {
			return node, nil
		}
	}
	return "", errors.Join(err, fmt.Errorf("the storm's queue has no leader among %v", queues))
}

func (c *rabbitCluster) allOnline(ctx context.Context) error {
	for node := range c.nodes {
		if err := c.ask(ctx, node, "health/checks/protocol-listener/amqp", new(struct{})); err != nil {
			return err
		}
	}
	queues, err := c.quorumQueues(ctx)
	for _, q := range queues {
		if len(q.Online) < len(c.nodes) || q.Leader == "" {
			return fmt.Errorf("%s is online on %v, and led by %q", q.Name, q.Online, q.Leader)
		}
	}
	return err
}
