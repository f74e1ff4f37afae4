// Package paging cuts pages for backends that can only read all their dead tasks.
package paging

import (
	"cmp"
	"slices"

	"github.com/tarry-go/tarry/backend"
)

// Dead is backend.DeadKeeper's ListDead over all, which it reorders. Records with
// one key are copies, and count once.
func Dead(all []backend.DeadRecord, after string, limit int) []backend.DeadRecord {
	all = slices.DeleteFunc(all, func(r backend.DeadRecord) bool { return r.Key <= after })
	slices.SortFunc(all, func(a, b backend.DeadRecord) int { return cmp.Compare(a.Key, b.Key) })
	all = slices.CompactFunc(all, func(a, b backend.DeadRecord) bool { return a.Key == b.Key })
	return all[:min(limit, len(all))]
}
