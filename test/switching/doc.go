// Package switching tests that only the URL changes: one application runs alike on every
// backend, and its tasks can be moved from any to any other.
package switching
