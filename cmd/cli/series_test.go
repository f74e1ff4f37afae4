package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tarry-go/tarry/internal/taskspec"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

func expectView(t *testing.T, args ...string) (view taskspec.View) {
	t.Helper()
	tarrytest.Must(t, json.Unmarshal([]byte(expect(t, 0, "", append(args, "--json")...).stdout), &view))
	return view
}

// A bubble's clock starts at 2000-01-01T00:00Z.
func TestASeriesShowsItsNextTimesInItsZone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const want = `nightly is due at 2000-03-24T02:30:00.000+01:00
and then, by the rule CRON_TZ=Europe/Berlin 30 2 * * *, at
  2000-03-25T02:30:00.000+01:00
  2000-03-26T03:00:00.000+02:00
  2000-03-27T02:30:00.000+02:00
  2000-03-28T02:30:00.000+02:00
`
		got := pipe(t, "", "schedule", "-u", "memory://", "--id", "nightly", "--repeat", "30 2 * * *", "--at", "2000-03-24 02:30", "--zone", "Europe/Berlin")
		if got != want {
			t.Errorf("got\n%swant\n%s", got, want)
		}
	})
}

func TestADryRunShowsTheNextTimes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for row, want := range map[string]string{
			"TZ=Asia/Tokyo @daily":        `"next":["2000-01-02T00:00:00+09:00","2000-01-03T00:00:00+09:00",`,
			"@every 1mo,2000-01-31Z":      `"next":["2000-01-31T00:00:00Z","2000-02-29T00:00:00Z","2000-03-31T00:00:00Z",`,
			"@every 90s,,1h":              `"next":["2000-01-01T01:00:00Z","2000-01-01T01:01:30Z",`,
			"@every 1h,1999-06-01 00:10Z": `"next":["1999-06-01T00:10:00Z","2000-01-01T00:10:00Z",`,
		} {
			first := pipe(t, "id,repeat,at,delay\na,"+row, "schedule", "-f", "-", "--dry-run")
			if second := pipe(t, first, "schedule", "-f", "-", "--dry-run"); !strings.Contains(first, want) || second != first {
				t.Errorf("%s: got\n%sand then\n%swant %s in both", row, first, second, want)
			}
		}
	})
}

func TestDeclaringASeriesAgainShowsItsTrueTimes(t *testing.T) {
	useSQLite(t)
	declare := []string{"schedule", "--id", "sync", "--repeat", "@every 10h"}
	first := expectView(t, append(declare, "--in", "1h")...)
	if again := expectView(t, declare...); !again.At.Equal(first.At) || fmt.Sprint(again.Next) != fmt.Sprint(first.Next) || len(again.Next) != taskspec.ShownOccurrences {
		t.Errorf("got %+v, want the times of %+v", again, first)
	}
	expect(t, 0, "@every 10h", "ls")
	expect(t, 0, stamp(first.At.Add(40*time.Hour)), "ls", "sync")

	expect(t, 0, "", "run-now", "sync")
	if next := expectView(t, "ls", "sync").Next; next[0].After(time.Now()) || !next[1].Equal(first.At) {
		t.Errorf("after run-now the times are %v; want now, and then %v", next, first.At)
	}
}

func TestABadSeriesStoresNothing(t *testing.T) {
	path := filepath.Join(useSQLite(t), "series.csv")
	expect(t, exitUsage, "a series needs one", "schedule", "--repeat", "@daily")
	expect(t, exitUsage, `--repeat: the hour, "25"`, "schedule", "--id", "a", "--repeat", "0 25 * * *")
	expect(t, exitUsage, "a zone's name", "schedule", "--id", "a", "--repeat", "@daily", "--zone", "+01:00")
	tarrytest.Must(t, os.WriteFile(path, []byte("id,repeat\na,@daily\nb,CRON_TZ=Europe/Berlim @daily\n"), 0o600))
	expect(t, exitUsage, `line 3: repeat: unknown time zone "Europe/Berlim"`, "schedule", "-f", path)
	expect(t, 0, `"pending":0`, "stats", "--json")
}

func TestAFileWithASeriesIsRefusedWholeWithoutTheJournal(t *testing.T) {
	url, _ := tarrytest.Isolate(t, tarrytest.Server(t, "rabbitmq"))
	path := filepath.Join(t.TempDir(), "series.csv")
	tarrytest.Must(t, os.WriteFile(path, []byte("id,repeat\n"+strings.Repeat("once,\n", 2)+"nightly,@daily\n"), 0o600))
	expect(t, exitUnsupported, "journal=true\ntarry: nothing was scheduled", "schedule", "-u", url, "-f", path)
}

func TestASeriesCanBeCopiedButNotItsDeadOccurrence(t *testing.T) {
	other := "sqlite:" + filepath.Join(useSQLite(t), "other.db")
	first := expectView(t, "schedule", "--id", "sync", "--repeat", "@every 10h", "--in", "1ms")
	var dead string
	got := workUntil(t, `echo "$TARRY_TASK_REPEAT|$TARRY_TASK_FIRST_AT"; exit 65`, func() bool {
		dead = pipe(t, "", "dead", "--json")
		return dead != ""
	})
	if want := "@every 10h|" + first.At.Format(time.RFC3339Nano) + "\n"; got.stdout != want {
		t.Errorf("the command was given %q, want %q", got.stdout, want)
	}
	if got := withInput(t.Context(), dead, "schedule", "-f", "-"); got.code != exitUsage || !strings.Contains(got.stderr, "dead revive") {
		t.Errorf("want the dead occurrence refused; got %+v", got)
	}
	listed := pipe(t, "", "ls", "--json", "sync")
	pipe(t, listed, "schedule", "-f", "-", "-u", other)
	if copied := pipe(t, "", "ls", "--json", "-u", other, "sync"); copied != listed {
		t.Errorf("the copy of\n%sis\n%s", listed, copied)
	}
}

func TestADelayOfZeroStartsASeriesNow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const want = `"next":["2000-01-01T00:00:00Z","2000-01-01T02:00:00Z",`
		expect(t, 0, want, "schedule", "-u", "memory://", "--id", "a", "--repeat", "0 2 * * *", "--in", "0s", "--json")
		for _, file := range []string{"id,repeat,delay\na,0 2 * * *,0s", `{"id":"a","repeat":"0 2 * * *","delay":"0"}`} {
			if got := pipe(t, file, "schedule", "-f", "-", "--dry-run"); !strings.Contains(got, want) {
				t.Errorf("%q: got %s, want %s", file, got, want)
			}
		}
	})
}
