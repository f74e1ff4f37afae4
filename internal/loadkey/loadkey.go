// Package loadkey lets the engine pass a worker's load to backend.LoadOf, with no
// setter in the driver contract.
package loadkey

// Key is the context key of a func() backend.Load.
type Key struct{}
