package limits

// A configuration has a handful of keys, and takes a few hundred bytes.
const (
	MaxConfigBytes = 64 << 10
	MaxConfigKeys  = 100
)
