package server

import (
	"os"
	"runtime/debug"
)

// ballast counts as live heap, but is never touched and so takes no memory.
var ballast []byte //nolint:unused // It only has to be reachable.

// TuneCollector lets a small heap grow by more than Go's default before it is collected,
// which saves CPU in a burst, and a large one by less, which saves memory in a large fleet.
// It yields to GOGC.
func TuneCollector() {
	if os.Getenv("GOGC") == "" {
		ballast = make([]byte, 40<<20)
		debug.SetGCPercent(45)
	}
}
