package repeat

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
)

func TestNext(t *testing.T) {
	for _, c := range []struct{ name, rule, start, want string }{
		{"in UTC", "0 2 * * *", "2027-01-01T02:00:00Z", "2027-01-02T02:00:00Z"},
		{"in a zone", "CRON_TZ=Asia/Shanghai 0 2 * * *", "2027-01-01T00:00:00Z", "2027-01-02T02:00:00+08:00"},
		{"with seconds", "*/2 * * * * *", "2027-01-01T00:00:00.5Z", "2027-01-01T00:00:02Z 2027-01-01T00:00:04Z"},
		{"as typed", " TZ=Europe/Berlin\t0  9 * * mon-fri\r\n", "2027-01-01T12:00:00Z", "2027-01-04T09:00:00+01:00"},
		{"either day", "0 0 13 * 5", "2027-01-09T00:00:00Z", "2027-01-13T00:00:00Z 2027-01-15T00:00:00Z"},
		{"Sunday as 7", "0 0 * * 7", "2027-01-01T00:00:00Z", "2027-01-03T00:00:00Z"},
		{"the last day", "0 0 L * *", "2027-01-31T00:00:00Z", "2027-02-28T00:00:00Z"},
		{"leap days", "CRON_TZ=Europe/Berlin 0 0 29 2 *", "2096-03-01T00:00:00Z", "2104-02-29T00:00:00+01:00"},
		{"a leap year's end", "CRON_TZ=Europe/Berlin @daily", "2040-12-30T12:00:00Z", "2040-12-31T00:00:00+01:00 2041-01-01T00:00:00+01:00 2041-01-02T00:00:00+01:00"},
		{"a skipped time", "CRON_TZ=Europe/Berlin 30 2 * * *", "2027-03-27T12:00:00Z", "2027-03-28T03:00:00+02:00 2027-03-29T02:30:00+02:00"},
		{"two skipped times", "CRON_TZ=Europe/Berlin 15,45 2,3 * * *", "2027-03-27T12:00:00Z", "2027-03-28T03:00:00+02:00 2027-03-28T03:15:00+02:00"},
		{"a repeated time", "CRON_TZ=Europe/Berlin 30 2 * * *", "2027-10-30T12:00:00Z", "2027-10-31T02:30:00+02:00 2027-11-01T02:30:00+01:00"},
		{"from within the repeat", "CRON_TZ=Europe/Berlin 30 2 * * *", "2027-10-31T02:10:00+01:00", "2027-11-01T02:30:00+01:00"},
		{"hourly through the repeat", "CRON_TZ=Europe/Berlin @hourly", "2027-10-31T01:00:00+02:00", "2027-10-31T02:00:00+02:00 2027-10-31T02:00:00+01:00 2027-10-31T03:00:00+01:00"},
		{"hourly through the gap", "CRON_TZ=Europe/Berlin 30 * * * *", "2027-03-28T01:30:00+01:00", "2027-03-28T03:30:00+02:00"},
		{"a skipped day", "CRON_TZ=Pacific/Apia 0 12 * * *", "2011-12-29T12:00:00-10:00", "2011-12-31T00:00:00+14:00 2011-12-31T12:00:00+14:00"},
		{"an interval", "@every 1m30s", "2027-01-01T00:00:00.25Z", "2027-01-01T00:01:30.25Z 2027-01-01T00:03:00.25Z"},
		{"months", "@every 1mo", "2027-12-31T09:00:00Z", "2028-01-31T09:00:00Z 2028-02-29T09:00:00Z 2028-03-31T09:00:00Z 2028-04-30T09:00:00Z"},
		{"quarters in a zone", "CRON_TZ=America/New_York @every 3mo", "2026-11-30T23:00:00-05:00", "2027-02-28T23:00:00-05:00 2027-05-30T23:00:00-04:00"},
	} {
		t.Run(c.name, func(t *testing.T) {
			rule, err := Parse(c.rule)
			if err != nil {
				t.Fatal(err)
			}
			start := parseTime(t, c.start)
			at := start
			for want := range strings.FieldsSeq(c.want) {
				if at = rule.Next(start, at); !at.Equal(parseTime(t, want)) {
					t.Fatalf("got %v, want %v", at, want)
				}
			}
		})
	}
}

func TestNothingComesBeforeTheStart(t *testing.T) {
	start := parseTime(t, "2027-06-15T09:00:00Z")
	for _, text := range []string{"@every 1s", "@every 1mo", "@daily"} {
		rule, err := Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		if got := rule.Next(start, start.AddDate(0, -5, 0)); !got.Equal(start) {
			t.Errorf("%s: got %v, want %v", text, got, start)
		}
	}
}

func parseTime(t *testing.T, text string) time.Time {
	at, err := time.Parse(time.RFC3339Nano, text)
	if err != nil {
		t.Fatal(err)
	}
	return at
}

func TestAnErrorNamesThePartAtFault(t *testing.T) {
	for rule, want := range map[string]string{
		"61 * * * *":                   `the minute, "61"`,
		"61 * * * * *":                 `the second, "61"`,
		"0 24 * * *":                   `the hour, "24"`,
		"0 0 0 * *":                    `the day of the month, "0"`,
		"0 0 * janury *":               `the month, "janury"`,
		"0 0 * * 8":                    `the day of the week, "8"`,
		"*/0 * * * *":                  `the minute, "*/0"`,
		", * * * * *":                  `the second, ","`,
		"0 2,,3 * * *":                 `the hour, "2,,3"`,
		"CRON_TZ=localtime @daily":     `"localtime" is not the same`,
		"0 2 * *":                      "4 fields",
		" ":                            "0 fields",
		"CRON_TZ=UTC":                  "0 fields",
		"CRON_TZ=Europe/Bärlin @daily": `time zone "Europe/Bärlin"`,
		"CRON_TZ=Local @daily":         `time zone "Local"`,
		"@reboot":                      `"@reboot"`,
		"@every":                       `period ""`,
		"@every -1s":                   `period "-1s"`,
		"@every 0mo":                   `period "0mo"`,
		"@every 4000d":                 "10 years",
		"0 0 30 2 *":                   "does not fire",
		strings.Repeat("1,", 1<<20):    "the limit is 255",
	} {
		parsed, err := Parse(rule)
		if err == nil {
			_, err = First(parsed, time.Now())
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30q: got %v, want an error with %s", rule, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"0 2 * * *", "CRON_TZ=Australia/Lord_Howe */7 15 2 L * 5#2", "@every 1mo", "@every 1.5s"} {
		f.Add(seed, uint32(1e9))
	}
	f.Fuzz(func(t *testing.T, text string, seconds uint32) {
		rule, err := Parse(text)
		if err != nil {
			return
		}
		after := time.Unix(int64(seconds), 0)
		if next := rule.Next(time.Unix(1e8, 0), after); !next.IsZero() && !next.After(after) {
			t.Errorf("the next after %v is %v", after, next)
		}
	})
}
