package redisexpiry

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/backend/doctor"
	"github.com/tarry-go/tarry/conformance"
	"github.com/tarry-go/tarry/testdata/tarrytest"
	"github.com/tarry-go/tarry/testdata/tarrytest/proxy"
)

const (
	manual       = "../docs/redisexpiry.md"
	userPassword = "not-a-secret"

	// commonACL is what guides to Redis advise for an application.
	commonACL = "ACL SETUSER USER reset on >PASSWORD ~NAMESPACE:* resetchannels &NAMESPACE:* +@all -@dangerous\n"
)

func leastACL(t *testing.T) string   { return tarrytest.CodeBlock(t, manual, "## Least rights") }
func clusterACL(t *testing.T) string { return tarrytest.CodeBlock(t, manual, "A Cluster also needs") }

// commandsIn returns those that an ACL allows.
func commandsIn(acl string) (commands []string) {
	for _, match := range regexp.MustCompile(`\+(\S+)`).FindAllStringSubmatch(acl, -1) {
		commands = append(commands, match[1])
	}
	return commands
}

// grant runs an ACL for a user who is named after the namespace, until the test ends.
func grant(t *testing.T, admin *redis.Client, acl, namespace string) error {
	ctx := context.WithoutCancel(t.Context())
	t.Cleanup(func() { tarrytest.Must(t, admin.ACLDelUser(ctx, namespace).Err()) })
	for line := range strings.Lines(strings.NewReplacer(" USER", " "+namespace, "PASSWORD", userPassword, "NAMESPACE", namespace).Replace(acl)) {
		var args []any
		for word := range strings.FieldsSeq(line) {
			args = append(args, word)
		}
		if err := admin.Do(ctx, args...).Err(); err != nil {
			return err
		}
	}
	return nil
}

func asUser(rawURL, name string) string {
	return strings.Replace(rawURL, "://", "://"+url.UserPassword(name, userPassword).String()+"@", 1)
}

// user returns the fixture's URL for a user with an ACL.
func (f fixture) user(t *testing.T, acl string) string {
	tarrytest.Must(t, grant(t, f.client, acl, f.namespace))
	return asUser(f.url, f.namespace)
}

func (f fixture) allow(t *testing.T, rules ...string) {
	tarrytest.Must(t, f.client.ACLSetUser(t.Context(), f.namespace, rules...).Err())
}

func clusterUser(t *testing.T, cluster *redis.ClusterClient, acl string) (url, namespace string) {
	url, namespace = tarrytest.Isolate(t, tarrytest.Server(t, "redis_cluster"))
	tarrytest.Must(t, cluster.ForEachMaster(t.Context(), func(_ context.Context, node *redis.Client) error {
		return grant(t, node, acl, namespace)
	}))
	return asUser(url, namespace), namespace
}

func distantLeastUser(t *testing.T, base string) conformance.Factory {
	admin, distant := newClient(t, base), proxy.Distant(t, base)
	// The suite opens a namespace many times, and a reset would cut its user off.
	var mu sync.Mutex
	acl, granted := leastACL(t), map[string]bool{}
	return func(ctx context.Context, config backend.Config) (backend.Backend, error) {
		var err error
		mu.Lock()
		if !granted[config.Namespace] {
			granted[config.Namespace], err = true, grant(t, admin, acl, config.Namespace)
		}
		mu.Unlock()
		if err != nil {
			return nil, err
		}
		return backend.Open(ctx, asUser(distant, config.Namespace), config)
	}
}

func expectInvalid(t *testing.T, failed map[string]error) {
	t.Helper()
	for name, err := range failed {
		if !errors.Is(err, backend.ErrInvalid) {
			t.Errorf("%s: got %v, want ErrInvalid", name, err)
		}
	}
}

func TestRevokedCommandLosesNothing(t *testing.T) {
	for _, command := range commandsIn(leastACL(t)) {
		t.Run(command, func(t *testing.T) {
			f := newFixture(t)
			s := newScenario(t, f.client, f.user(t, leastACL(t)), f.namespace, "q")
			f.allow(t, "-"+command)
			failed := s.attempt()
			f.allow(t, "+"+command)
			expectInvalid(t, failed)
			s.finish(failed)
		})
	}
}

func TestKeyOfTheWrongTypeLosesNothing(t *testing.T) {
	for _, name := range []string{"due", "tasks", "leases", "claims", "dead"} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			s := newScenario(t, f.client, f.url, f.namespace, "default")
			tarrytest.Must(t, f.client.Rename(t.Context(), f.key(name), f.key("aside")).Err())
			tarrytest.Must(t, f.client.LPush(t.Context(), f.key(name), "another program's").Err())
			failed := s.attempt()
			tarrytest.Must(t, f.client.Rename(t.Context(), f.key("aside"), f.key(name)).Err())
			expectInvalid(t, failed)
			if len(failed) == 0 {
				t.Error("nothing was refused")
			}
			s.finish(failed)
		})
	}
}

func TestFullServerRefusesOnlyNewTasks(t *testing.T) {
	f := newFixtureOn(t, tarrytest.Server(t, "redis_spare0"))
	s := newScenario(t, f.client, f.url, f.namespace, "q")
	f.configure(t, "maxmemory", "1")
	failed := s.attempt()
	for name := range s.steps {
		adds := slices.Contains([]string{"put", "keep", "replace", "declare"}, name)
		if err := failed[name]; (err != nil) != adds || errors.Is(err, backend.ErrInvalid) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	tarrytest.Consume(t, f.url, "q")
	if err := inspectAll(t, tarrytest.Open(t, f.url), "q", "later"); err != nil {
		t.Error(err)
	}
	tarrytest.Must(t, tarry.Pause(t.Context(), tarrytest.Open(t, f.url), "other"))
	f.configure(t, "maxmemory", "0")
	s.finish(failed)
}

func inspectAll(t *testing.T, s tarry.Scheduler, queue, id string) error {
	_, queuesErr := tarry.Queues(t.Context(), s)
	_, statsErr := tarry.Stats(t.Context(), s, queue)
	_, getErr := tarry.Get(t.Context(), s, queue, id)
	_, _, listErr := tarry.List(t.Context(), s, queue, tarry.Page{})
	_, _, runningErr := tarry.ListRunning(t.Context(), s, queue, tarry.Page{})
	_, pausedErr := tarry.Paused(t.Context(), s, queue)
	_, _, deadErr := tarry.ListDead(t.Context(), s, queue, tarry.Page{})
	return errors.Join(queuesErr, statsErr, getErr, listErr, runningErr, pausedErr, deadErr)
}

func TestMissingRightFailsRunAsItStarts(t *testing.T) {
	lines := strings.Split(leastACL(t), "\n")
	for _, command := range commandsIn(lines[1] + " " + lines[2]) {
		f := newFixture(t)
		s := tarrytest.Open(t, f.user(t, leastACL(t)))
		f.allow(t, "-"+command)
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		err := s.Run(ctx, "", func(context.Context, tarry.Delivery) error { return nil })
		cancel()
		if !errors.Is(err, tarry.ErrInvalid) || !regexp.MustCompile(`(?i)('|in )`+command+`\b`).MatchString(err.Error()) {
			t.Fatalf("without %s: got %v, want an ErrInvalid that names it", command, err)
		}
		if keys := f.client.Keys(t.Context(), f.namespace+":*").Val(); len(keys) > 0 {
			t.Errorf("without %s: the probe left %v", command, keys)
		}
	}
}

func TestEachRightOfTheLastLineIsNeeded(t *testing.T) {
	f := newFixture(t)
	url := f.user(t, leastACL(t))
	s, b := tarrytest.Open(t, url), openBackend(t, url)
	tarrytest.Schedule(t, s, tarry.Task{ID: "a", Queue: "q"})
	for _, command := range commandsIn(strings.Split(leastACL(t), "\n")[4]) {
		f.allow(t, "-"+command)
		err := errors.Join(inspectAll(t, s, "q", "a"),
			b.(backend.DeadKeeper).Discard(t.Context(), "q", []string{"1-1"}), b.(doctor.QueueRemover).RemoveQueue(t.Context(), "other"))
		if !errors.Is(err, tarry.ErrInvalid) {
			t.Errorf("without %s: got %v, want ErrInvalid", command, err)
		}
		f.allow(t, "+"+command)
	}
}

func TestRefusedWaitIsNotDefinite(t *testing.T) {
	f := newFixture(t, "replicas=1")
	_, err := tarrytest.Open(t, f.user(t, leastACL(t))).Schedule(t.Context(), tarry.Task{})
	if stored := f.client.ZCard(t.Context(), f.key("due")).Val(); err == nil || errors.Is(err, tarry.ErrInvalid) || stored != 1 {
		t.Errorf("got %v with %d tasks stored, want one task and an error that leaves that open", err, stored)
	}
}

// expectWakeUps has no sweep to fall back on.
func expectWakeUps(t *testing.T, url string, queues ...string) {
	url = tarrytest.With(url, "sweep=1h", "lease=1h")
	s, other := tarrytest.Open(t, url), tarrytest.Open(t, url)
	for _, queue := range queues {
		w := tarrytest.Work(t, s, queue, nil)
		for range 3 {
			w.Await(tarrytest.Schedule(t, other, tarry.Task{Queue: queue, Delay: 50 * time.Millisecond}).ID, 1)
		}
	}
}

func TestRestrictedUserIsWoken(t *testing.T) {
	for name, acl := range map[string]string{
		"common":                     commonACL,
		"CONFIG but no keyspace":     commonACL + "ACL SETUSER USER +config",
		"keyspace but no channel":    commonACL + "ACL SETUSER USER +config resetchannels &__keyspace@*__:NAMESPACE:*",
		"least, with keyspace added": leastACL(t) + "ACL SETUSER USER -publish +config|get +config|set &__keyspace@*__:NAMESPACE:*",
	} {
		t.Run(name, func(t *testing.T) { expectWakeUps(t, newFixture(t).user(t, acl), "q") })
	}
}

func TestClusterIsRecognisedWithoutINFO(t *testing.T) {
	url, _ := clusterUser(t, newClusterClient(t), leastACL(t)+clusterACL(t))
	expectWakeUps(t, url, "a", "b", "c") // one on each node
}

func TestDoctorPassesNothingUnknown(t *testing.T) {
	const ok, unknown, failure = doctor.OK, doctor.Unknown, doctor.Failure
	for _, test := range []struct {
		change string
		want   map[string]doctor.Status
	}{
		{"", map[string]doctor.Status{
			"version": ok, "role": ok, "clock": ok, "rights": ok, "notifications": ok,
			"persistence": unknown, "sync": unknown, "eviction": unknown, "failover": unknown,
		}},
		{"+info", map[string]doctor.Status{"persistence": ok, "sync": unknown}},
		{"+config|get", map[string]doctor.Status{"sync": doctor.Warning, "notifications": ok}},
		{"-time", map[string]doctor.Status{"clock": unknown, "rights": failure}},
		{"-xadd", map[string]doctor.Status{"rights": failure}},
		{"-publish", map[string]doctor.Status{"notifications": failure}},
		{"-subscribe", map[string]doctor.Status{"notifications": failure}},
		{"resetchannels", map[string]doctor.Status{"notifications": failure}},
		{"-publish &__keyspace@*", map[string]doctor.Status{"notifications": unknown}},
	} {
		b := openBackend(t, newFixture(t).user(t, leastACL(t)+"ACL SETUSER USER "+test.change))
		findings, err := b.(doctor.Examiner).Examine(t.Context(), []string{"q"})
		tarrytest.Must(t, err)
		for check, want := range test.want {
			if !slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Check == check && f.Status == want }) {
				t.Errorf("with %q, %s is not %s: %v", test.change, check, want, findings)
			}
		}
	}
}

func TestRemoveQueue(t *testing.T) {
	f := newFixture(t)
	s := newScenario(t, f.client, f.user(t, leastACL(t)), f.namespace, "probe")
	s.finish(s.attempt())
	tarrytest.Schedule(t, tarrytest.Open(t, f.url), tarry.Task{Queue: "probe2", Delay: time.Hour})
	tarrytest.Must(t, s.backend.(backend.Pauser).SetPaused(t.Context(), "probe", true))
	tarrytest.Must(t, s.backend.(doctor.QueueRemover).RemoveQueue(t.Context(), "probe"))
	keys := f.client.Keys(t.Context(), f.namespace+":*").Val()
	if text := fmt.Sprint(keys); strings.Contains(text, "{probe}") || !strings.Contains(text, "{probe2}:tasks") {
		t.Errorf("the keys left are %v, want only those of probe2", keys)
	}
}

func TestLookingCreatesNothing(t *testing.T) {
	f := newFixture(t)
	b, err := backend.Open(t.Context(), f.url, backend.Config{NoCreate: true})
	tarrytest.Must(t, err)
	s := tarrytest.New(t, b)
	_, err = b.(doctor.Examiner).Examine(t.Context(), []string{"q"})
	tarrytest.Must(t, err)
	for _, err := range []error{inspectAll(t, s, "q", "a"), s.Cancel(t.Context(), "q", "a")} {
		if !errors.Is(err, tarry.ErrNotFound) {
			t.Errorf("got %v, want ErrNotFound", err)
		}
	}
	if keys := f.client.Keys(t.Context(), f.namespace+":*").Val(); len(keys) > 0 {
		t.Errorf("looking created %v", keys)
	}
}
