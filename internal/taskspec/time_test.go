package taskspec

import (
	"testing"
	"time"
)

func TestZoneSpellings(t *testing.T) {
	for text, minutes := range map[string]int{
		"+01:00": 60, "+0100": 60, "+01": 60, "+1": 60, "utc+1": 60, "GMT-03:30": -210, "+545": 345, "Z": 0, "utc": 0, "Asia/Tokyo": 540,
	} {
		zone, err := ParseZone(text)
		if err != nil {
			t.Fatal(err)
		}
		got, err := ParseTime("2027-01-31 15:04", zone)
		if want := time.Date(2027, 1, 31, 15, 4-minutes, 0, 0, time.UTC); !got.Equal(want) || err != nil {
			t.Errorf("%q: got %v, %v, want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"+24:00", "+01:60", "1", "CST", "Europe/Nowhere"} {
		if zone, err := ParseZone(text); err == nil {
			t.Errorf("%q: got %v, want an error", text, zone)
		}
	}
}

func TestARuleTakesTheZoneOnlyIfItNeedsOne(t *testing.T) {
	for _, c := range []struct{ rule, zone, want string }{
		{" 0  2 * * * ", "Asia/Tokyo", "CRON_TZ=Asia/Tokyo 0 2 * * *"},
		{"@every 1mo", "Asia/Tokyo", "CRON_TZ=Asia/Tokyo @every 1mo"},
		{"@daily", "utc", "@daily"},
		{"@every 90s", "+01:00", "@every 90s"},
		{"TZ=UTC @daily", "Local", "TZ=UTC @daily"},
		{"@daily", "Local", ""},
		{"@daily", "UTC-5", ""},
	} {
		zone, err := ParseZone(c.zone)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := ParseRepeat(c.rule, zone); got != c.want || (err == nil) != (c.want != "") {
			t.Errorf("%q in %s: got %q, %v; want %q", c.rule, c.zone, got, err, c.want)
		}
	}
}

func TestTimeSpellings(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{
		"2027-01-31T15:04:00Z", "2027-01-31 16:04:00+01", "2027-01-31t10:04:00.000-05:00", "2027/1/31 15:04 UTC", "31.01.2027 16:04", "31/01/2027 16:04",
		"1/31/2027 4:04 PM", "Sun, 31 Jan 2027 15:04:00 GMT", "January 31st, 2027 at 4:04pm", "2027-01-31 16:04:00 +0100 CET", "1801407840", "1801407840000",
	} {
		if got, err := ParseTime(text, berlin); got.Unix() != 1801407840 || err != nil {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"2027-03-28 02:30", "2027-10-31 02:30", "2027-02-30 10:00Z", "46418.5", "31/01/27 10:00Z"} {
		if got, err := ParseTime(text, berlin); err == nil {
			t.Errorf("%q: got %v, want an error", text, got)
		}
	}
}
