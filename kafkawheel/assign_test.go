package kafkawheel

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestAssignGivesEachPartitionToOneMemberEvenly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		partitions := rapid.IntRange(1, 12).Draw(t, "partitions")
		wishes := []wish{{}}
		for range rapid.IntRange(0, 5).Draw(t, "others") {
			wishes = append(wishes, wish{rapid.SliceOf(rapid.IntRange(-1, 13)).Draw(t, "owned"), rapid.Bool().Draw(t, "draining")})
		}
		shares := assign(partitions, wishes)
		var sizes []int
		for i, w := range wishes {
			if !w.draining {
				sizes = append(sizes, len(shares[i]))
			} else if slices.ContainsFunc(shares[i], func(p int) bool { return !slices.Contains(w.owned, p) }) {
				t.Fatalf("a draining member was given more: %v", shares)
			}
			wishes[i].owned = shares[i]
		}
		all := slices.Sorted(slices.Values(slices.Concat(shares...)))
		if len(all) != partitions || len(slices.Compact(all)) != partitions || slices.Max(sizes)-slices.Min(sizes) > 1 {
			t.Fatalf("the shares are %v", shares)
		}
		if again := assign(partitions, wishes); !slices.EqualFunc(again, shares, slices.Equal) {
			t.Fatalf("with no change, %v became %v", shares, again)
		}
	})
}
