package dsn

import (
	"errors"
	"net/url"
	"strings"
	"testing"
)

func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		"sqlite:a.db?lease=1s&x=%20", "kafka://u:p@[::1]:1,b/?lease=", "mysql://u:p@tcp(h)/db?a=b&&a=c", "x://u:p/q@h", "x://%zz@h", ":", "x:?lease=1&lease=2",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		_, _ = ParseCluster(raw, "1") // it must not panic
		u, err := Parse(raw)
		if err != nil {
			return
		}
		rest, _, err := u.Take([]string{"lease"})
		if err != nil || rest != strings.TrimSpace(rest) {
			return
		}
		again, err := Parse(rest)
		if err != nil {
			t.Fatalf("what is left, %q, is refused: %v", rest, err)
		}
		if same, values, err := again.Take([]string{"lease"}); same != rest || len(values) > 0 || err != nil {
			t.Errorf("%q became %q, %v, %v", rest, same, values, err)
		}
	})
}

func FuzzPasswordsAreScrubbed(f *testing.F) {
	for _, seed := range []string{"", "/?#%@:", "é\x00 "} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, middle string) {
		password := "HUNTER" + middle + "ZWEI"
		raw := "kafka://" + url.UserPassword("u", password).String() + "@h"
		u, err := Parse(raw)
		c, clusterErr := ParseCluster(raw, "1")
		if err != nil || clusterErr != nil || c.Password != password {
			t.Fatalf("got %q, %v, %v", c.Password, err, clusterErr)
		}
		if text := u.Scrub(errors.New(raw + " " + password)).Error(); strings.Contains(text, "HUNTER") {
			t.Errorf("got %q", text)
		}
	})
}
