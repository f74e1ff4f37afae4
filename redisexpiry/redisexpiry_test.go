package redisexpiry

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/conformance"
	"github.com/tarry-go/tarry/testdata/tarrytest"
	"github.com/tarry-go/tarry/testdata/tarrytest/proxy"
)

func TestMain(m *testing.M) { tarrytest.Main(m) }

var deployments = []string{"redis", "redis_tls", "redis_cluster", "redis_sentinel"}

// A fixture is a namespace on the single server, and an operator's client.
type fixture struct {
	url, namespace string
	client         *redis.Client
}

func newFixture(t *testing.T, params ...string) fixture {
	return newFixtureOn(t, tarrytest.Server(t, "redis"), params...)
}

func newFixtureOn(t *testing.T, base string, params ...string) fixture {
	f := fixture{client: newClient(t, base)}
	f.url, f.namespace = tarrytest.Isolate(t, tarrytest.With(base, params...))
	return f
}

func newClient(t *testing.T, url string, changes ...func(*redis.Options)) *redis.Client {
	options, err := redis.ParseURL(url)
	tarrytest.Must(t, err)
	options.MaintNotificationsConfig = noMaintenanceNotices()
	for _, change := range changes {
		change(options)
	}
	client := redis.NewClient(options)
	t.Cleanup(func() { tarrytest.Must(t, client.Close()) })
	return client
}

func newClusterClient(t *testing.T) *redis.ClusterClient {
	options, err := redis.ParseClusterURL(tarrytest.Server(t, "redis_cluster"))
	tarrytest.Must(t, err)
	options.MaintNotificationsConfig = noMaintenanceNotices()
	client := redis.NewClusterClient(options)
	t.Cleanup(func() { tarrytest.Must(t, client.Close()) })
	return client
}

func openBackend(t *testing.T, url string) backend.Backend {
	b, err := backend.Open(t.Context(), url, backend.Config{Logger: tarrytest.Logger(t)})
	tarrytest.Must(t, err)
	t.Cleanup(func() { tarrytest.Must(t, b.Close()) })
	return b
}

// over returns a backend on a client of the test's.
func (f fixture) over(t *testing.T, client redis.UniversalClient, lease time.Duration) backend.Backend {
	b, err := New(t.Context(), client, Config{Config: backend.Config{Namespace: f.namespace, Lease: lease, Logger: tarrytest.Logger(t)}})
	tarrytest.Must(t, err)
	return b
}

func (f fixture) key(name string) string { return queuePrefix(f.namespace, "default") + name }

// configure changes a setting of the server until the test ends.
func (f fixture) configure(t *testing.T, name, value string) {
	old, err := f.client.ConfigGet(t.Context(), name).Result()
	tarrytest.Must(t, errors.Join(err, f.client.ConfigSet(t.Context(), name, value).Err()))
	t.Cleanup(func() {
		tarrytest.Must(t, f.client.ConfigSet(context.WithoutCancel(t.Context()), name, old[name]).Err())
	})
}

func (f fixture) awaitSubscriber(t *testing.T) {
	tarrytest.Eventually(t, "a subscriber", func() bool { return f.client.PubSubNumSub(t.Context(), f.key("alarm")).Val()[f.key("alarm")] > 0 })
}

func TestConformance(t *testing.T) {
	tarrytest.EachServer(t, deployments, func(t *testing.T, url string) { tarrytest.Conform(t, conformance.FromURL(url)) })
}

// It is slower than the others, so beside them it would measure its accuracy
// during their storms.
func TestConformanceAsADistantUserWithTheLeastRights(t *testing.T) {
	tarrytest.Conform(t, distantLeastUser(t, tarrytest.Server(t, "redis")))
}

func TestStore(t *testing.T) { tarrytest.Store(t, tarrytest.Server(t, "redis")) }

func TestAnotherProcessWakesTheWorkerWithNoSweep(t *testing.T) {
	tarrytest.EachServer(t, deployments, func(t *testing.T, base string) {
		url, _ := tarrytest.Isolate(t, tarrytest.With(base, "sweep=1h", "lease=1h"))
		s, other := tarrytest.Open(t, url), tarrytest.Start(t, url)
		for _, queue := range []string{"a", "b", "c"} { // one on each node of the Cluster
			w := tarrytest.Work(t, s, queue, nil)
			tarrytest.Schedule(t, other, tarry.Task{Queue: queue, Delay: 24 * time.Hour})
			for range 3 {
				w.Await(tarrytest.Schedule(t, other, tarry.Task{Queue: queue, Delay: 50 * time.Millisecond}).ID, 1)
			}
		}
	})
}

// The task is written behind tarry's back and the alarm without a set event, so
// only the key's expiry can tell the worker.
func TestExpiryOfTheAlarmWakesTheWorker(t *testing.T) {
	f := newFixture(t, "sweep=1h")
	s := tarrytest.Open(t, f.url)
	tarrytest.Schedule(t, s, tarry.Task{ID: "hidden", At: time.Now()})
	tarrytest.Must(t, f.client.ZAdd(t.Context(), f.key("due"), redis.Z{Member: "hidden", Score: float64(scoreOf(time.Now().Add(time.Hour)))}).Err())
	w := tarrytest.Work(t, s, "", nil)
	f.awaitSubscriber(t)
	tarrytest.Eventually(t, "the alarm", func() bool { return f.client.TTL(t.Context(), f.key("alarm")).Val() > time.Minute })
	time.Sleep(200 * time.Millisecond)
	tarrytest.Must(t, f.client.ZAdd(t.Context(), f.key("due"), redis.Z{Member: "hidden"}).Err())
	tarrytest.Must(t, f.client.PExpire(t.Context(), f.key("alarm"), 100*time.Millisecond).Err())
	w.Await("hidden", 1)
}

func TestTaskStoredWhileTheSubscriberIsAway(t *testing.T) {
	f := newFixture(t, "sweep=1h", "lease=1h")
	w, other := tarrytest.Work(t, tarrytest.Open(t, f.url), "", nil), tarrytest.Open(t, f.url)
	for range 5 {
		f.awaitSubscriber(t)
		tarrytest.Must(t, f.client.ClientKillByFilter(t.Context(), "TYPE", "pubsub").Err())
		w.Await(tarrytest.Schedule(t, other, tarry.Task{Delay: time.Millisecond}).ID, 1)
	}
}

func TestScriptFlushMidRun(t *testing.T) {
	f := newFixture(t, "sweep=1h")
	var log tarrytest.Log
	s := tarrytest.Open(t, f.url, log.Option())
	w := tarrytest.Work(t, s, "", func(ctx context.Context, _ tarry.Delivery) error { return f.client.ScriptFlush(ctx).Err() })
	var tasks []tarry.Task
	for range 50 {
		tasks = append(tasks, tarrytest.Schedule(t, s, tarry.Task{}))
	}
	tarrytest.ExpectOnce(t, tasks, w)
	if text := log.String(); text != "" {
		t.Errorf("the flush reached the log:\n%s", text)
	}
}

func TestFlagsAreMergedIntoTheServers(t *testing.T) {
	f := newFixture(t, "sweep=1h")
	f.configure(t, eventsSetting, "El")
	tarrytest.Work(t, tarrytest.Open(t, f.url), "", nil)
	f.awaitSubscriber(t)
	flags := f.client.ConfigGet(t.Context(), eventsSetting).Val()[eventsSetting]
	if len(flags) != 5 || strings.Trim(flags, "ElK$x") != "" {
		t.Errorf("the flags are %q, want El and K$x", flags)
	}
	if missing := missingFlags("AE"); missing != "K" {
		t.Errorf("AE lacks %q, want K", missing)
	}
}

func TestRefusedConfigWarnsOnce(t *testing.T) {
	url, _ := tarrytest.Isolate(t, tarrytest.With(tarrytest.Server(t, "redis_tls"), "sweep=1h"))
	var log tarrytest.Log
	s, other := tarrytest.Open(t, url, log.Option()), tarrytest.Open(t, url)
	for _, queue := range []string{"a", "b"} {
		w := tarrytest.Work(t, s, queue, nil)
		for range 2 {
			w.Await(tarrytest.Schedule(t, other, tarry.Task{Queue: queue, Delay: 100 * time.Millisecond}).ID, 1)
		}
	}
	if n := strings.Count(log.String(), "refuses CONFIG"); n != 1 {
		t.Errorf("%d warnings, want 1:\n%s", n, log.String())
	}
}

func TestEvictionPolicyWarning(t *testing.T) {
	f := newFixture(t, "sweep=1h")
	for policy, want := range map[string]bool{"volatile-lru": false, "allkeys-lru": true} {
		f.configure(t, "maxmemory-policy", policy)
		var log tarrytest.Log
		tarrytest.Open(t, f.url, log.Option())
		if got := strings.Contains(log.String(), "can delete tasks"); got != want {
			t.Errorf("%s: warned is %t, want %t", policy, got, want)
		}
	}
}

// replay sends every script twice, as the client does when an answer is lost.
type replay struct{}

func (replay) DialHook(next redis.DialHook) redis.DialHook { return next }

func (replay) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (replay) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if err := next(ctx, cmd); err != nil || !strings.HasPrefix(cmd.Name(), "eval") {
			return err
		}
		return next(ctx, cmd)
	}
}

func TestScriptsAreSafeToReplay(t *testing.T) {
	f := newFixture(t, "sweep=1h")
	f.client.AddHook(replay{})
	s := tarrytest.New(t, f.over(t, f.client, time.Hour))
	tarrytest.Schedule(t, s, tarry.Task{ID: "kept", Delay: time.Hour, IfExists: tarry.Keep})
	tarrytest.Must(t, s.Cancel(t.Context(), "", "kept"))
	if err := s.Cancel(t.Context(), "", "kept"); !errors.Is(err, tarry.ErrNotFound) {
		t.Errorf("a second Cancel: got %v, want ErrNotFound", err)
	}
	tasks := tarrytest.ScheduleMany(t, s, 200, tarry.Task{})
	w := tarrytest.Work(t, s, "", func(context.Context, tarry.Delivery) error { return tarry.Permanent(errors.New("no")) })
	tarrytest.ExpectOnce(t, tasks, w)
	tarrytest.Must(t, w.Stop())
	if n := f.client.XLen(t.Context(), f.key("dead")).Val(); n != 200 {
		t.Errorf("%d tasks are dead, want 200", n)
	}
}

func TestUndecodableRecordsAreKeptAsDead(t *testing.T) {
	f := newFixture(t, "sweep=1h")
	s := tarrytest.Open(t, f.url)
	tarrytest.ScheduleMany(t, s, 4, tarry.Task{})
	tarrytest.Must(t, f.client.HSet(t.Context(), f.key("tasks"), "0", "\x63from the future", "1", "\x01short").Err())
	tarrytest.Must(t, f.client.HDel(t.Context(), f.key("tasks"), "2").Err())
	w := tarrytest.Work(t, s, "", nil)
	w.Await("3", 1)
	tarrytest.Eventually(t, "three dead tasks", func() bool { return f.client.XLen(t.Context(), f.key("dead")).Val() == 3 })
	for _, entry := range f.client.XRange(t.Context(), f.key("dead"), "-", "+").Val() {
		if entry.Values["id"] == "0" && entry.Values["record"] != "\x63from the future" {
			t.Errorf("the dead record is %q", entry.Values["record"])
		}
	}
	if n := w.Distinct(); n != 1 {
		t.Errorf("%d tasks ran, want 1", n)
	}
}

func TestWaitingForReplicas(t *testing.T) {
	url, _ := tarrytest.Isolate(t, tarrytest.Server(t, "redis_sentinel"))
	s := tarrytest.Open(t, tarrytest.With(url, "replicas=1"))
	tarrytest.Must(t, s.Cancel(t.Context(), "", tarrytest.Schedule(t, s, tarry.Task{}).ID))
	_, err := tarrytest.Open(t, tarrytest.With(url, "replicas=2")).Schedule(t.Context(), tarry.Task{})
	if err == nil || !strings.Contains(err.Error(), "of 2 replicas") {
		t.Errorf("got %v, want an error that counts the replicas", err)
	}
}

func TestWrongPasswordFailsOpen(t *testing.T) {
	tarrytest.WrongPassword(t, tarrytest.Server(t, "redis_tls"))
}

func TestBadInput(t *testing.T) {
	for _, url := range []string{
		"redis://localhost?swep=1s", "redis://localhost?replicas=-1", "redis://localhost?nosuch=1",
		"redis://localhost?tls_ca=ca.pem", "rediss://localhost?tls_ca=nosuch.pem", "redis://localhost/db",
	} {
		if _, err := tarry.Open(t.Context(), url); !errors.Is(err, tarry.ErrInvalid) {
			t.Errorf("%s: got %v, want ErrInvalid", url, err)
		}
	}
	if _, err := New(t.Context(), (*redis.Client)(nil), Config{}); !errors.Is(err, tarry.ErrInvalid) {
		t.Errorf("New with no client: got %v, want ErrInvalid", err)
	}
}

func TestOverlappingClaims(t *testing.T) {
	tarrytest.OverlappingClaims(t, proxy.Distant(t, tarrytest.Server(t, "redis")))
}
