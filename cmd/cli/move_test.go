package cli

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

// kill has a queue's due tasks die.
func kill(t *testing.T, url, queue, id string) {
	s := tarrytest.Open(t, url)
	tarrytest.Schedule(t, s, tarry.Task{Queue: queue, ID: id})
	w := tarrytest.Work(t, s, queue, func(context.Context, tarry.Delivery) error { return tarry.Permanent(os.ErrNotExist) })
	w.Await(id, 1)
	tarrytest.Must(t, w.Stop())
}

func TestMove(t *testing.T) {
	dir := useSQLite(t)
	from, file := os.Getenv("TARRY_URL"), filepath.Join(dir, "new.db")
	to := "sqlite:" + file
	expect(t, exitState, "no such database", "move", from, to)
	kill(t, from, "close", "order-41")
	for _, queue := range []string{"close", "mail"} {
		expect(t, 0, "", "schedule", "-q", queue, "--in", "1h")
	}
	expect(t, exitUsage, "same namespace", "move", from, "${TARRY_URL}")
	expect(t, exitUsage, "same namespace", "move", from, tarrytest.With(from, "lease=1m"))
	expect(t, exitUsage, "keeps nothing", "move", from, "memory://")
	expect(t, exitUsage, "TO: it is empty", "move", from, "")
	expect(t, exitState, "no such namespace", "move", tarrytest.With(from, "namespace=typo"), to)
	expect(t, 0, "Would move 2 pending and 1 dead", "move", "--dry-run", from, to)
	if _, err := os.Stat(file); err == nil {
		t.Error("the destination was created")
	}
	expect(t, 0, `{"pending":1,"dead":0,"skipped":0,"conflicts":0,"left":0}`, "move", "--json", "-q", "mail", from, to)
	expect(t, 0, "Moved 1 pending and 1 dead", "move", from, to)
	expect(t, 0, "Moved 0 pending and 0 dead", "move", from, to)
	if got := expect(t, 0, "order-41", "dead", "-u", to); strings.Count(got.stdout, "\n") != 2 {
		t.Errorf("want one dead task; got %s", got.stdout)
	}
}

func TestStatsAndDeadCoverEveryQueueOfEveryBroker(t *testing.T) {
	for server, row := range map[string]string{
		"rabbitmq": `Orders.close +unknown +~2 +unknown +unknown +1`,
		"rocketmq": `Orders.close +unknown +~2 +unknown +unknown +1`,
		"kafka":    `Orders.close +~3 +~2 +\S+s +unknown +1`,
	} {
		t.Run(server, func(t *testing.T) {
			t.Parallel()
			url, _ := tarrytest.Isolate(t, tarrytest.Server(t, server))
			kill(t, url, "Orders.close", "order-41")
			kill(t, url, "mail", "mail-7")
			for _, delay := range []string{"0s", "0s", "1h"} {
				expect(t, 0, "", "schedule", "-u", url, "-q", "Orders.close", "--in", delay)
			}
			tarrytest.Eventually(t, "the row "+row, func() bool {
				return regexp.MustCompile(row).MatchString(expect(t, 0, "mail", "stats", "-u", url).stdout)
			})
			expect(t, 0, `"running":null`, "stats", "-u", url, "--json")
			if got := expect(t, 0, "QUEUE", "dead", "-u", url); !regexp.MustCompile(`Orders.close +order-41 .*\nmail +mail-7 `).MatchString(got.stdout) {
				t.Errorf("want both queues' tasks; got %s", got.stdout)
			}
		})
	}
}

func TestDeadActsOnlyOnTheQueueThatIsNamed(t *testing.T) {
	useSQLite(t)
	kill(t, os.Getenv("TARRY_URL"), "close", "order-41")
	expect(t, 0, "has no dead tasks", "dead", "discard", "--all")
	expect(t, 0, "order-41", "dead")
}
