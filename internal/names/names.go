// Package names checks the names of queues and namespaces, and fits them to
// servers that allow fewer characters.
package names

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
)

// MaxLen is the length of the longest name.
const MaxLen = 64

// Check reports why name cannot be a queue or a namespace.
func Check(name string) error {
	if name == "" || len(name) > MaxLen {
		return fmt.Errorf("%d bytes long, and the limit is 1 to %d", len(name), MaxLen)
	}
	for _, r := range name {
		if !isLowerOrDigit(r) && (r < 'A' || r > 'Z') && !strings.ContainsRune("_-.:", r) {
			return fmt.Errorf("%q holds %q, and only A-Z a-z 0-9 _ - . : are allowed", name, r)
		}
	}
	return nil
}

// Fit returns a name of at most limit bytes, made of lower-case letters, digits
// and the characters in extra. A name that is not already so is cleaned and
// given a hash, which keeps it apart from others that clean to the same text.
// The hash follows two underscores, which no unhashed result contains.
//
// Stored tasks are found under these names, so the mapping must never change.
func Fit(name, extra string, limit int) string {
	const separator, hashBytes = "__", 6
	clean := strings.Map(func(r rune) rune {
		if isLowerOrDigit(r) || strings.ContainsRune(extra, r) {
			return r
		}
		return '_'
	}, strings.ToLower(name))
	if clean == name && len(name) <= limit && !strings.Contains(name, separator) {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	suffix := separator + hex.EncodeToString(sum[:hashBytes])
	return clean[:min(len(clean), limit-len(suffix))] + suffix
}

func isLowerOrDigit(r rune) bool {
	return 'a' <= r && r <= 'z' || '0' <= r && r <= '9'
}
