package dsn

import (
	"slices"
	"testing"
)

func TestSplitHosts(t *testing.T) {
	for raw, want := range map[string][]string{
		"amqp:":                      {"amqp:"},
		"amqp://":                    {"amqp://"},
		"amqp://a,b:1":               {"amqp://a", "amqp://b:1"},
		"amqp://u:p,q@[::1]:1,b/v,w": {"amqp://u:p,q@[::1]:1/v,w", "amqp://u:p,q@b/v,w"},
		"amqp://a,b?x=c@d,e":         {"amqp://a?x=c@d,e", "amqp://b?x=c@d,e"},
	} {
		if got := SplitHosts(raw); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", raw, got, want)
		}
	}
}
