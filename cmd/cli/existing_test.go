package cli

import (
	"os"
	"strings"
	"testing"

	"github.com/tarry-go/tarry/testdata/tarrytest"
)

var (
	deadCommands = []string{"dead", "dead revive --all", "dead discard order-42"}
	// lookingCommands are those that must create nothing, but for doctor.
	lookingCommands = append([]string{"cancel order-42", "stats", "ls", "ls order-42", "run-now order-42", "purge --yes", "pause", "resume"}, deadCommands...)
)

// expectMissing runs each command, so the last finds whatever the others have created.
func expectMissing(t *testing.T, commands []string, want string, flags ...string) {
	t.Helper()
	for _, command := range commands {
		expect(t, exitState, want, append(strings.Fields(command), flags...)...)
		expect(t, exitFailure, want, append([]string{"doctor", "--no-probe"}, flags...)...)
	}
}

func TestAMistypedFileIsNotCreated(t *testing.T) {
	dir := useSQLite(t)
	expectMissing(t, lookingCommands, "no such database")
	expect(t, exitFailure, "skipped", "doctor")
	if left, err := os.ReadDir(dir); len(left) > 0 || err != nil {
		t.Errorf("the directory holds %v (%v), want nothing", left, err)
	}
	expect(t, 0, "", "schedule")
	expectMissing(t, lookingCommands, "no such namespace", "-u", tarrytest.With(os.Getenv("TARRY_URL"), "namespace=typo"))
}

func TestAMistypedNameIsNotCreatedOnAServer(t *testing.T) {
	for server, commands := range map[string][]string{
		"postgres": lookingCommands, "mysql": lookingCommands, "mysql8": lookingCommands,
		"rabbitmq": append([]string{"stats"}, deadCommands...), "rocketmq": append([]string{"stats"}, deadCommands...), "kafka": lookingCommands,
	} {
		t.Run(server, func(t *testing.T) {
			t.Parallel()
			url, _ := tarrytest.Isolate(t, tarrytest.Server(t, server))
			got := expect(t, exitFailure, "skipped: it would create the namespace", "doctor", "-u", url)
			if !strings.Contains(got.stdout, " version ") {
				t.Errorf("want the server's settings too; got %s", got.stdout)
			}
			expectMissing(t, commands, "no such namespace", "-u", url)
			if canInspect(openToLook(t, url)) {
				return
			}
			if !canList(openToLook(t, url)) {
				expect(t, exitUnsupported, "cannot inspect", "ls", "-u", url)
			}
			expect(t, 0, "", "schedule", "-u", url, "-q", "close", "--in", "1h")
			tarrytest.Eventually(t, "the queue", func() bool { return tarryCommand(t.Context(), "dead", "-u", url, "-q", "close").code == 0 })
			expectMissing(t, commands, "no such queue", "-u", url, "-q", "typo")
		})
	}
}

func TestAStoreSaysWhichQueuesHaveTasks(t *testing.T) {
	useSQLite(t)
	for _, command := range lookingCommands {
		expect(t, 0, "", "schedule", "-q", "close", "--in", "1h") // each time, since purge is among them
		status := 0
		if strings.HasSuffix(command, "order-42") {
			status = exitState
		}
		args := append(strings.Fields(command), "--json", "-q")
		if got := expect(t, status, "", append(args, "clsoe")...); !strings.Contains(got.stderr, "no queue named clsoe has tasks; these do: close") {
			t.Errorf("%s: want a note on standard error; got %+v", command, got)
		}
		if got := expect(t, status, "", append(args, "close")...); strings.Contains(got.stderr, "no queue") {
			t.Errorf("%s: want no note on a queue that has tasks; got %+v", command, got)
		}
	}
}

func TestRedisSaysThatANamespaceHasNoTasks(t *testing.T) {
	url, _ := tarrytest.Isolate(t, tarrytest.Server(t, "redis"))
	expect(t, 0, "empty or mistyped", "stats", "-u", url)
	expect(t, 0, "unknown  namespace      it has no tasks", "doctor", "-u", url)
}
