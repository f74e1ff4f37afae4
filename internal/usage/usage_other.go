//go:build !linux

package usage

// Read returns false: only Linux counts what a socket has sent.
func Read() (Usage, bool) { return Usage{}, false }
