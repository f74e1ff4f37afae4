package rocketlevels

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/conformance"
	"github.com/tarry-go/tarry/testdata/tarrytest"
	"github.com/tarry-go/tarry/testdata/tarrytest/proxy"
)

// A tenant is a user who has no rights at first, on the cluster that checks them.
// Its broker advertises the proxy's address, so clients have no other way to it,
// and there can be one tenant at a time.
type tenant struct {
	url, adminURL string
	proxy         *proxy.Proxy
	env           []string
}

func newTenant(t *testing.T) *tenant {
	broker, name := tarrytest.Server(t, "rocketmq_guarded_broker"), "app_"+rand.Text()
	_, port, err := net.SplitHostPort(broker)
	tarrytest.Must(t, err)
	n := &tenant{adminURL: tarrytest.Server(t, "rocketmq_guarded"), proxy: proxy.New(t, net.JoinHostPort("127.0.0.2", port), broker)}
	u, err := url.Parse(n.adminURL)
	tarrytest.Must(t, err)
	u.User = url.UserPassword(name, "not-a-secret")
	n.url = u.String()
	n.env = []string{"APP=" + name, "BROKER=" + broker}
	n.run(t, "", `mqadmin createUser -b "$BROKER" -u "$APP" -p not-a-secret -t Normal`)
	return n
}

func (n *tenant) run(t *testing.T, namespace, script string) {
	mqadmin(t, append(slices.Clone(n.env), "NS="+namespace), script)
}

func documentedRights(t *testing.T) string {
	return tarrytest.CodeBlock(t, "../docs/rocketlevels.md", "## Rights")
}

// distantFactory opens the suite's two namespaces with the documented rights. It
// names them itself, so that the slow tool can run before the suite does.
func (n *tenant) distantFactory(t *testing.T, params ...string) conformance.Factory {
	tarrytest.Must(t, n.proxy.Slow())
	prepare := func() string {
		url, _ := n.withRights(t, documentedRights(t))
		return tarrytest.With(proxy.Distant(t, url), params...)
	}
	first, second := prepare(), prepare()
	return func(ctx context.Context, config backend.Config) (backend.Backend, error) {
		url := first
		if strings.HasSuffix(config.Namespace, "_b") {
			url = second
		}
		config.Namespace = ""
		b, err := backend.Open(ctx, url, config)
		keeper, _ := b.(backend.DeadKeeper)
		return struct { // with no Drop, which the tenant may not do
			backend.Backend
			backend.DeadKeeper
		}{b, keeper}, err
	}
}

func (n *tenant) withRights(t *testing.T, script string) (url, namespace string) {
	_, namespace = tarrytest.Isolate(t, n.adminURL)
	n.run(t, namespace, script)
	return tarrytest.With(n.url, "namespace="+namespace), namespace
}

// The subtests share a tenant. This test goes on only after those that are not
// parallel have ended, TestConformance among them.
func TestRights(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	t.Run("missing ones fail Run as it starts", n.testMissingRights)
	t.Run("the documented ones serve the journal", func(t *testing.T) {
		tarrytest.ConformIn(t, n.distantFactory(t, "journal=true"), tarrytest.JournalCases...)
	})
	t.Run("a producer with the journal must be able to read it", n.testJournalNeedsSub)
	t.Run("a Put that was stored is not called invalid", n.testRefusalAfterAFault)
}

func (n *tenant) testMissingRights(t *testing.T) {
	rights := documentedRights(t)
	topicsOnly, _, _ := strings.Cut(rights, "\n")
	for name, script := range map[string]string{
		"any":               "",
		"Sub on the topics": strings.Replace(rights, "Pub,Sub", "Pub", 1),
		"Sub on the groups": topicsOnly,
	} {
		url, _ := n.withRights(t, script)
		ctx, cancel := context.WithTimeout(t.Context(), tarrytest.Patience)
		err := tarrytest.Open(t, url).Run(ctx, "", func(context.Context, tarry.Delivery) error { return nil })
		cancel()
		if !errors.Is(err, tarry.ErrInvalid) {
			t.Errorf("without %s: got %v, want ErrInvalid", name, err)
		}
	}
}

func (n *tenant) testJournalNeedsSub(t *testing.T) {
	url, _ := n.withRights(t, `mqadmin createAcl -b "$BROKER" -s "User:$APP" -r "Topic:$NS-*" -a Pub -d Allow`)
	s := tarrytest.Open(t, tarrytest.With(url, "journal=true"))
	_, scheduleErr := s.Schedule(t.Context(), tarry.Task{ID: "id"})
	for _, err := range []error{scheduleErr, s.Cancel(t.Context(), "", "id")} {
		if !errors.Is(err, tarry.ErrInvalid) || !strings.Contains(err.Error(), "needs Sub") {
			t.Errorf("got %v, want an ErrInvalid that names the right", err)
		}
	}
}

func (n *tenant) testRefusalAfterAFault(t *testing.T) {
	ctx := t.Context()
	url, namespace := n.withRights(t, `mqadmin createAcl -b "$BROKER" -s "User:$APP" -r "Topic:$NS-*" -a Pub -d Allow`)
	b, err := backend.Open(ctx, url, backend.Config{})
	tarrytest.Must(t, err)
	defer b.Close()
	put := func() error { return b.Put(ctx, []backend.Record{{Queue: "default", ID: "id", At: time.Now()}})[0] }
	tarrytest.Must(t, errors.Join(put(), n.proxy.DropReplies()))
	result := make(chan error, 1)
	go func() { result <- put() }()
	// The task is stored long before the tool has started.
	n.run(t, namespace, `mqadmin deleteAcl -b "$BROKER" -s "User:$APP"`)
	tarrytest.Must(t, n.proxy.Mend(ctx))
	if err := <-result; err == nil || errors.Is(err, backend.ErrInvalid) {
		t.Errorf("got %v, want a fault", err)
	}
	tarrytest.Eventually(t, "a refusal of the next", func() bool { return errors.Is(put(), backend.ErrInvalid) })
}
