package kafkawheel

import "slices"

// A wish is what a member says as it joins.
type wish struct {
	owned    []int
	draining bool
}

// assign shares partitions evenly and moves as few as it can, since each move is
// a replay. A draining member keeps what it asks for, and gets no more.
func assign(partitions int, wishes []wish) [][]int {
	shares := make([][]int, len(wishes))
	taken := make([]bool, partitions)
	keep := func(member, most int) {
		for _, p := range wishes[member].owned {
			if 0 <= p && p < partitions && !taken[p] && len(shares[member]) < most {
				shares[member], taken[p] = append(shares[member], p), true
			}
		}
	}
	var active []int
	left := partitions
	for i, w := range wishes {
		if !w.draining {
			active = append(active, i)
			continue
		}
		keep(i, partitions)
		left -= len(shares[i])
	}
	slices.SortStableFunc(active, func(a, b int) int { return len(wishes[b].owned) - len(wishes[a].owned) })
	quota := func(rank int) int { return (left + len(active) - 1 - rank) / len(active) }
	for rank, member := range active {
		keep(member, quota(rank))
	}
	for rank, member := range active {
		for p := 0; len(shares[member]) < quota(rank); p++ {
			if !taken[p] {
				shares[member], taken[p] = append(shares[member], p), true
			}
		}
	}
	return shares
}
