// Package bench measures sqlkeep beside the bare driver and its peers. The
// contenders of a benchmark take turns in short rounds, so that its ratios hold
// on a noisy machine.
package bench
