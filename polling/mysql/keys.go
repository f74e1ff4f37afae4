package mysql

import (
	"slices"
	"strings"
)

// maxList keeps MariaDB from turning a list into a subquery, which would scan.
const maxList = 500

// whereIDs selects some rows of a queue, or none if there are no items.
func whereIDs[T any](queue string, items []T, id func(T) []byte) (where string, args []any) {
	if len(items) == 0 {
		return " WHERE FALSE", nil
	}
	terms, args := idTerms(queue, items, id)
	return " WHERE (" + strings.Join(terms, " OR ") + ")", args
}

func idTerms[T any](queue string, items []T, id func(T) []byte) (terms []string, args []any) {
	for some := range slices.Chunk(items, maxList) {
		terms = append(terms, "queue = ? AND id IN ("+repeat("?", len(some))+")")
		args = append(args, []byte(queue))
		for _, item := range some {
			args = append(args, id(item))
		}
	}
	return terms, args
}

func repeat(item string, n int) string { return strings.Repeat(item+",", n-1) + item }
