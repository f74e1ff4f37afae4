// Package benchmarks measures the backends against time.AfterFunc. Each
// benchmark runs one fixed workload, so run it with -benchtime=1x; scripts/bench
// does. docs/benchmarks.md has the method and the figures.
package benchmarks
