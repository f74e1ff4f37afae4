package kafkawheel

import "slices"

// handOver is assign, except that it withholds the partitions which their owners
// have yet to stop serving.
func handOver(partitions int, wishes []wish) []share {
	servedByOther := func(member, partition int) bool {
		for i, w := range wishes {
			if i != member && !w.Paused && slices.Contains(w.Owned, partition) {
				return true
			}
		}
		return false
	}
	// One that was expelled may still ask for what has been given to another.
	granted := slices.Clone(wishes)
	for i, w := range wishes {
		granted[i].Owned = slices.DeleteFunc(slices.Clone(w.Owned), func(p int) bool { return servedByOther(i, p) })
	}
	shares, provisional := make([]share, len(wishes)), false
	for i, goal := range assign(partitions, granted) {
		shares[i].Elsewhere = map[int]offsets{}
		for _, p := range goal {
			if servedByOther(i, p) {
				provisional = true
				continue
			}
			shares[i].Partitions = append(shares[i].Partitions, p)
			for other, w := range wishes {
				if other != i && len(w.Running[p]) > 0 {
					shares[i].Elsewhere[p] = append(shares[i].Elsewhere[p], w.Running[p]...)
				}
			}
		}
	}
	for i := range shares {
		shares[i].Provisional = provisional
	}
	return shares
}

// assign shares partitions evenly and moves as few as it can, since each move is
// a replay. A draining member keeps what it asks for, and gets no more.
func assign(partitions int, wishes []wish) [][]int {
	shares := make([][]int, len(wishes))
	taken := make([]bool, partitions)
	keep := func(member, most int) {
		for _, p := range wishes[member].Owned {
			if 0 <= p && p < partitions && !taken[p] && len(shares[member]) < most {
				shares[member], taken[p] = append(shares[member], p), true
			}
		}
	}
	var active []int
	left := partitions
	for i, w := range wishes {
		if !w.Draining {
			active = append(active, i)
			continue
		}
		keep(i, partitions)
		left -= len(shares[i])
	}
	slices.SortStableFunc(active, func(a, b int) int { return len(wishes[b].Owned) - len(wishes[a].Owned) })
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
