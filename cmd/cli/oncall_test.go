package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"
	"time"

	"github.com/tarry-go/tarry/testdata/tarrytest"
)

func TestAPausedQueueSaysWhyNothingRuns(t *testing.T) {
	useSQLite(t)
	expect(t, 0, "", "schedule", "--id", "order-42", "--in", "1h", "--payload", "body")
	expect(t, 0, `"paused":false`, "stats", "--json")
	expect(t, 0, `{"queue":"default","paused":true}`, "pause", "--json")
	expect(t, 0, " yes\n", "stats")
	expect(t, 0, "is paused, so nothing starts", "run-now", "order-42")
	expect(t, 0, `"overdue":1`, "stats", "--json")
	expect(t, 0, "is resumed", "resume")
	expect(t, 0, "was not paused", "resume")
	if got := workUntil(t, "cat", func() bool { return tarryCommand(t.Context(), "ls").stdout == "" }); got.stdout != "body" {
		t.Errorf("got %+v, want the payload", got)
	}
}

func TestAnEmptyQueueCanBePaused(t *testing.T) {
	useSQLite(t)
	expect(t, 0, "", "schedule", "-q", "other")
	expect(t, 0, "no queue named close has tasks", "pause", "-q", "close")
	expect(t, 0, `"paused":true`, "stats", "-q", "close", "--json")
}

func TestABrokerWithoutTheJournalCannotBeSteered(t *testing.T) {
	url, _ := tarrytest.Isolate(t, tarrytest.Server(t, "rabbitmq"))
	expect(t, 0, "", "schedule", "-u", url)
	expect(t, 0, `"paused":null`, "stats", "-u", url, "-q", "default", "--json")
	for _, command := range []string{"pause", "resume", "run-now order-42", "purge", "purge --yes", "ls --running"} {
		expect(t, exitUnsupported, "", append(strings.Fields(command), "-u", url)...)
	}
}

func TestRunningTasksAreListedAndLeftAlone(t *testing.T) {
	release := filepath.Join(useSQLite(t), "release")
	expect(t, 0, "", "schedule", "--id", "slow")
	expect(t, 0, "", "schedule", "--id", "later", "--in", "1h")
	expect(t, 0, "has no running tasks", "ls", "--running")
	workUntil(t, fmt.Sprintf("until [ -e %q ]; do sleep 0.05; done", release), func() bool {
		listed := tarryCommand(t.Context(), "ls", "--running").stdout
		if listed == "" {
			return false
		}
		defer func() { tarrytest.Must(t, os.WriteFile(release, nil, 0o600)) }()
		if !strings.Contains(listed, "slow  running") || strings.Contains(listed, "later") {
			t.Errorf("want only the running task; got\n%s", listed)
		}
		expect(t, exitState, "running", "run-now", "slow")
		expect(t, 0, `{"queue":"default","purged":1}`, "purge", "--yes", "--json")
		expect(t, 0, "running", "ls", "slow")
		return true
	})
}

func TestTheLastErrorStaysOnOneLine(t *testing.T) {
	useSQLite(t)
	expect(t, 0, "", "schedule", "--id", "flaky")
	workUntil(t, `printf 'no\n\033[1m\tstock %060d end' 0 >&2; exit 1`, func() bool {
		return strings.Contains(tarryCommand(t.Context(), "ls", "--json").stdout, `"last_error":"exit status 1: no\n\u001b`)
	})
	listed, shown := expect(t, 0, `exit status 1: no\n\x1b[1m\tstock`, "ls").stdout, expect(t, 0, "0 end\n", "ls", "flaky").stdout
	if strings.Count(listed, "\n") != 2 || strings.ContainsAny(listed+shown, "\x1b\t") {
		t.Errorf("want one row, and no control characters; got %q and %q", listed, shown)
	}
	pipe(t, pipe(t, "", "ls", "--json"), "schedule", "-f", "-", "--dry-run")
}

func TestPurgeWithNoTerminalNeedsYes(t *testing.T) {
	useSQLite(t)
	pipe(t, "id,queue\na,\nb,\nc,other\n", "schedule", "-f", "-")
	if got := withInput(t.Context(), "y\n", "purge"); got.code != exitUsage || !strings.Contains(got.stderr, "give --yes to delete 2 pending tasks") {
		t.Errorf("want a refusal; got %+v", got)
	}
	expect(t, 0, "Deleted 2 pending tasks of the queue default", "purge", "-y")
	expect(t, 0, `{"queue":"other","pending":1`, "stats", "--json")
}

func TestWorkKeepsToItsRate(t *testing.T) {
	useSQLite(t)
	pipe(t, strings.Repeat("{}\n", 4), "schedule", "-f", "-")
	start := time.Now()
	workUntil(t, "true", func() bool { return tarryCommand(t.Context(), "ls").stdout == "" }, "--rate", "2/s")
	if took := time.Since(start); took < time.Second {
		t.Errorf("4 tasks started in %v, at 2 a second", took)
	}
}

func TestRateSpellings(t *testing.T) {
	for text, want := range map[string]string{"10/s": "10/1s", "100 / 5m": "100/5m0s", "1/d": "1/24h0m0s", "10": "", "10/": "", "0.5/s": "", "10/M": ""} {
		var rate rateFlag
		if err := rate.Set(text); rate.String() != want || (err == nil) != (want != "") {
			t.Errorf("%q: got %v, %v; want %q", text, &rate, err, want)
		}
	}
}

func TestVersion(t *testing.T) {
	expect(t, 0, "built with go1", "--version")
	expect(t, 0, `{"version":"`, "--version", "--json")
	const path = "github.com/tarry-go/tarry"
	other := debug.Module{Path: "example.com/own", Version: "v9.0.0"}
	for want, build := range map[string]debug.BuildInfo{
		"v1.2.0":  {Main: debug.Module{Path: path, Version: "v1.2.0"}},
		"v1.3.0":  {Main: other, Deps: []*debug.Module{{Path: path, Version: "v1.3.0"}}},
		"(devel)": {Main: other, Deps: []*debug.Module{{Path: path, Version: "v0.0.0", Replace: &debug.Module{Path: "../.."}}}},
	} {
		if got := versionIn(&build); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestASeriesIsSteeredOnEveryServer(t *testing.T) {
	for server, lists := range map[string]bool{"postgres": true, "mysql": true, "redis": true, "kafka": true, "rabbitmq": false, "rocketmq": false} {
		t.Run(server, func(t *testing.T) {
			t.Parallel()
			url := tarrytest.Server(t, server)
			if !lists {
				url = tarrytest.With(url, "journal=true")
			}
			url, _ = tarrytest.Isolate(t, url)
			declare := []string{"schedule", "-u", url, "--id", "sync", "--repeat", "@every 10h"}
			first := expectView(t, declare...)
			tarrytest.Eventually(t, "the queue", func() bool { return tarryCommand(t.Context(), "dead", "-u", url, "-q", "default").code == 0 })
			expect(t, 0, `"paused":false`, "stats", "-u", url, "--json")
			expect(t, 0, "is paused", "pause", "-u", url)
			expect(t, 0, `"paused":true`, "stats", "-u", url, "--json")
			if lists {
				expect(t, 0, "is due at "+stamp(first.At), declare...)
				expect(t, 0, "is paused, so nothing starts", "run-now", "-u", url, "sync")
				expect(t, 0, stamp(first.At), "ls", "-u", url, "sync")
				expect(t, 0, "Deleted 1 pending task ", "purge", "-u", url, "--yes")
			} else {
				expect(t, 0, "these are the times of a new series", declare...)
			}
			expect(t, 0, "is resumed", "resume", "-u", url)
		})
	}
}

func TestRunNowLeavesAnOverdueTaskInItsPlace(t *testing.T) {
	useSQLite(t)
	overdue := expectView(t, "schedule", "--id", "late", "--at", "2020-01-01T00:00:00Z")
	expect(t, 0, "already due", "run-now", "late")
	for _, command := range []string{"run-now", "ls"} {
		if got := expectView(t, command, "late"); !got.At.Equal(overdue.At) {
			t.Errorf("%s has it due at %v, want %v", command, got.At, overdue.At)
		}
	}
}
