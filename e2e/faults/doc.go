// Package faults tests sqlkeep on real servers behind a network that breaks. docs/faults.md lists its flags.
package faults
