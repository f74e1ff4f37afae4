// Package spelling matches the names that people type to those that tarry knows.
package spelling

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

var separators = strings.NewReplacer("_", "", "-", "", " ", "", "\u00a0", "")

// Fold removes what does not matter in a name: case and separators.
func Fold(name string) string { return separators.Replace(strings.ToLower(strings.TrimSpace(name))) }

// Match returns the known name that name stands for, or an error with the nearest.
func Match(kind, name string, known []string) (string, error) {
	distance := func(candidate string) int { return levenshtein.ComputeDistance(Fold(name), Fold(candidate)) }
	nearest := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
	if distance(nearest) == 0 {
		return nearest, nil
	}
	// A line with a typing slip may be taken whole for a name, password and all.
	if i := strings.IndexAny(name, ":=/@"); i >= 0 {
		name = name[:i] + "..."
	}
	return "", fmt.Errorf("unknown %s %.40q; did you mean %q? There are: %s", kind, name, nearest, strings.Join(known, ", "))
}
