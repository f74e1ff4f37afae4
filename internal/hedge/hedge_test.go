package hedge

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

var errUnknown = errors.New("unknown")

// race has hosts whose names say what they do.
func race() Race[string] {
	return Race[string]{
		HeadStart: func(string) time.Duration { return time.Second },
		Ask: func(ctx context.Context, host string) (string, error) {
			switch host {
			case "hung":
				<-ctx.Done()
				return "", ctx.Err()
			case "down":
				return "", errors.New("refused")
			case "behind":
				return "", errUnknown
			case "slow":
				time.Sleep(1500 * time.Millisecond)
			}
			return host, nil
		},
		Judge: func(_ string, err error) Verdict {
			switch {
			case errors.Is(err, errUnknown):
				return Doubtful
			case err != nil:
				return Failed
			}
			return Final
		},
	}
}

func TestRun(t *testing.T) {
	for hosts, want := range map[string]string{
		"well hung":        `"well" <nil> after 0s, silent []`,
		"down well":        `"well" <nil> after 0s, silent []`,
		"hung well":        `"well" <nil> after 1s, silent [hung]`,
		"slow hung":        `"slow" <nil> after 1.5s, silent []`,
		"down slow":        `"slow" <nil> after 1.5s, silent []`,
		"behind well":      `"well" <nil> after 0s, silent []`,
		"behind down":      `"" unknown after 0s, silent []`,
		"behind hung":      `"" unknown after 1s, silent [hung]`,
		"hung behind":      `"" unknown after 2s, silent [hung]`,
		"behind hung well": `"well" <nil> after 1s, silent [hung]`,
		"down down":        "\"\" refused\nrefused after 0s, silent []",
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			a := race().Run(t.Context(), strings.Fields(hosts))
			if got := fmt.Sprintf("%q %v after %v, silent %v", a.Value, a.Err, time.Since(began), a.Silent); got != want {
				t.Errorf("%s: got %s, want %s", hosts, got, want)
			}
		})
	}
}

func TestWinnerIsAskedFirstAndLateSuccessIsDiscarded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, discarded := race(), make(chan string)
		r.Judge, r.Discard = nil, func(value string) { discarded <- value }
		hosts := NewHosts([]string{"down", "slow", "well"}, 1)
		if got, err := r.Among(t.Context(), hosts); got != "well" || err != nil {
			t.Errorf("got %q (%v), want the host that is well", got, err)
		}
		if got := <-discarded; got != "slow" {
			t.Errorf("discarded %q, want the slow host's answer", got)
		}
		if got := fmt.Sprint(hosts.InOrder()); got != "[well down slow]" {
			t.Errorf("the next order is %s", got)
		}
	})
}
