package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tarry-go/tarry/internal/taskspec"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

func useSQLite(t *testing.T) (dir string) {
	dir = t.TempDir()
	t.Setenv("TARRY_URL", "sqlite:"+filepath.Join(dir, "tasks.db"))
	return dir
}

func expect(t *testing.T, code int, want string, args ...string) result {
	t.Helper()
	got := tarryCommand(t.Context(), args...)
	if got.code != code || !strings.Contains(got.stdout+got.stderr, want) {
		t.Fatalf("%q: want status %d and %q; got %+v", args, code, want, got)
	}
	return got
}

// workUntil runs a shell script as the worker's command, and then stops the worker.
func workUntil(t *testing.T, script string, done func() bool, flags ...string) result {
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan result)
	args := slices.Concat([]string{"work", "--concurrency", "1"}, flags, []string{"--", "sh", "-c", script})
	go func() { ended <- tarryCommand(ctx, args...) }()
	tarrytest.Eventually(t, "the worker", done)
	stop()
	return <-ended
}

func TestADayOnCall(t *testing.T) {
	dir := useSQLite(t)
	const hostile = "$(touch x); \x1b[2J\u009b\x7f"
	expect(t, 0, "is due at", "schedule", "--id", hostile, "--payload", "\x07\xff", "-H", "shop=eu")
	expect(t, 0, "later", "schedule", "--id", "later", "--in", "2d")
	expect(t, exitState, "exists", "schedule", "--id", "later", "--if-exists", "keep")
	expect(t, 0, `"pending":2,"overdue":1`, "stats", "--json")
	expect(t, 0, "There are more", "ls", "-n", "1")

	dead := func() bool { return tarryCommand(t.Context(), "dead").stdout != "" }
	logged := workUntil(t, `printf 'no \033[1m stock' >&2; exit 65`, dead)
	for _, got := range []result{expect(t, 0, "exit status 65: no", "dead"), expect(t, 0, `"payload_base64":"B/8="`, "dead", "--json"), expect(t, 0, "revived", "dead", "revive", hostile),
		expect(t, 0, `\a\xff`, "ls"), expect(t, 0, `\u009b`, "ls", "--json"), expect(t, exitState, "not found", "cancel", hostile+"2"), {stderr: strings.ReplaceAll(logged.stderr, "no \x1b[1m stock", "")}} {
		if strings.ContainsAny(got.stdout+got.stderr, "\x1b\x07\x7f\u009b") {
			t.Errorf("a control character reached the terminal: %q", got.stdout+got.stderr)
		}
	}

	started := filepath.Join(dir, "started")
	got := workUntil(t, fmt.Sprintf(`touch %q; sleep 0.3; echo "$TARRY_TASK_ID|$TARRY_TASK_ATTEMPT|$TARRY_TASK_HEADERS"; cat`, started), func() bool {
		_, err := os.Stat(started)
		return err == nil
	})
	if want := hostile + "|1|{\"shop\":\"eu\"}\n\x07\xff"; got.code != 0 || got.stdout != want {
		t.Errorf("the draining worker gave %+v, want the output %q", got, want)
	}
	expect(t, 0, "cancelled", "cancel", "later")
	expect(t, 0, "no pending tasks", "ls")
	expect(t, exitState, "not among the dead", "dead", "discard", "later")
}

func TestAFailingCommandIsRetried(t *testing.T) {
	useSQLite(t)
	expect(t, 0, "", "schedule", "--id", "flaky")
	workUntil(t, "exit 1", func() bool { return strings.Contains(tarryCommand(t.Context(), "ls", "--json").stdout, `"attempt":2`) })
}

func TestScheduleFromAFile(t *testing.T) {
	dir := useSQLite(t)
	var file strings.Builder
	file.WriteString("ID;Delay\r\n")
	for i := range 2500 {
		fmt.Fprintf(&file, "order-%d;%dm\r\n", i%2400, i+1)
	}
	path, rows := filepath.Join(dir, "orders.csv"), file.String()
	tarrytest.Must(t, os.WriteFile(path, []byte(rows+"bad;soon\r\n"), 0o600))
	expect(t, exitUsage, "line 2502", "schedule", "-f", path)
	expect(t, 0, `"pending":0`, "stats", "--json")
	if got := withInput(t.Context(), rows, "schedule", "-f", "-", "--json"); got.stdout != `{"scheduled":2500,"kept":0}`+"\n" {
		t.Fatalf("got %+v", got)
	}
	var first taskspec.View
	tarrytest.Must(t, json.Unmarshal([]byte(expect(t, 0, "", "ls", "--json", "order-0").stdout), &first))
	if lines := strings.Count(expect(t, 0, "", "ls", "-n", "0", "--json").stdout, "\n"); lines != 2400 || time.Until(first.At) < 24*time.Hour {
		t.Errorf("%d tasks are listed, and order-0 is due at %v; want 2400 and its later line", lines, first.At)
	}
}

func TestConfigFileWithASecretFromTheEnvironment(t *testing.T) {
	dir := useSQLite(t)
	t.Setenv("DATA", dir)
	path := filepath.Join(dir, "tarry.yaml")
	tarrytest.Must(t, os.WriteFile(path, []byte("url: sqlite:${DATA}/other.db\nnamespace: shop\n"), 0o600))
	expect(t, 0, "", "schedule", "-c", path, "--id", "here")
	expect(t, 0, "here", "ls", "-u", "sqlite:"+dir+"/other.db?namespace=shop")
	expect(t, exitState, "tasks.db", "ls", "here")
}

func TestBenchWritesAReportWithNoPassword(t *testing.T) {
	url, dir := tarrytest.Server(t, "postgres"), t.TempDir()
	got := expect(t, 0, "tarry, postgres", "bench", "--workloads", "schedule", "--out", dir, url)
	for _, name := range []string{"report.html", "report.json"} {
		data, err := os.ReadFile(filepath.Join(dir, name))
		if text := string(data) + got.stderr; err != nil || !strings.Contains(text, "PostgreSQL") || strings.Contains(text, "not-a-secret") {
			t.Errorf("%s lacks the version or has the password (%v)", name, err)
		}
	}
}
