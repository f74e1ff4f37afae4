package names

import (
	"regexp"
	"testing"

	"pgregory.net/rapid"
)

func TestFitKeepsNamesApartAndLegal(t *testing.T) {
	legal, name := regexp.MustCompile(`^[a-z0-9_]{1,20}$`), rapid.StringMatching(`[aA_.:-]{1,64}`)
	rapid.Check(t, func(t *rapid.T) {
		a := name.Draw(t, "a")
		fitted := Fit(a, "_", 20)
		if !legal.MatchString(fitted) {
			t.Fatalf("%q became %q", a, fitted)
		}
		for _, b := range []string{name.Draw(t, "b"), fitted} {
			if a != b && Fit(b, "_", 20) == fitted {
				t.Fatalf("%q and %q both became %q", a, b, fitted)
			}
		}
	})
}

func TestFitNeverChanges(t *testing.T) {
	// The hash is the start of: printf Shop.EU | sha256sum
	for name, want := range map[string]string{"shop_eu": "shop_eu", "Shop.EU": "shop_eu__7d3469562a2c"} {
		if got := Fit(name, "_", 40); got != want {
			t.Errorf("%q became %q, want %q", name, got, want)
		}
	}
}
