package runner

import (
	"encoding/gob"
	"fmt"
	"io"
	"log"
	"os"
	"runtime/debug"
	"syscall"
	"time"
	_ "time/tzdata" // A template may name a time zone, and the child can open no file.

	"github.com/flotilla-dev/flotilla/pkg/chart"
	"github.com/flotilla-dev/flotilla/pkg/chart/engine"
)

const (
	// childVariable is in the environment of a child process.
	childVariable = "FLOTILLA_RENDER_CHART"
	// progressPrefix begins the line with which the child says which template it is at.
	progressPrefix = "rendering "
	maxStack       = 64 << 20
	lowPriority    = 10
)

// job is what the parent sends to a child.
type job struct {
	Archive []byte
	Request *chart.Request
	Limits  Limits
}

// ServeIfChild does not return if the process was started by a Runner. A program
// that uses one must call it before anything else.
func ServeIfChild() {
	if os.Getenv(childVariable) == "" {
		return
	}
	if err := serve(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func serve() error {
	var j job
	if err := gob.NewDecoder(os.Stdin).Decode(&j); err != nil {
		return fmt.Errorf("reading the request: %w", err)
	}
	if err := confine(j.Limits); err != nil {
		return fmt.Errorf("setting limits: %w", err)
	}
	// Helm's warnings can quote values.
	log.SetOutput(io.Discard)
	output := engine.Render(j.Archive, j.Request, func(name string) { fmt.Fprintf(os.Stderr, "%s%q\n", progressPrefix, name) })
	return gob.NewEncoder(os.Stdout).Encode(output)
}

// confine limits the process for the rest of its life. With no descriptors left, it can open neither a file nor a socket.
func confine(limits Limits) error {
	// The runtime needs descriptors of its own for the first timer.
	time.Sleep(time.Nanosecond)
	debug.SetMaxStack(maxStack)
	debug.SetGCPercent(400)
	debug.SetMemoryLimit(limits.Memory / 2)
	_ = syscall.Setpriority(syscall.PRIO_PROCESS, 0, lowPriority) // The server then only has to share the CPU evenly.
	ceilings := map[int]uint64{syscall.RLIMIT_NOFILE: 0, syscall.RLIMIT_CORE: 0, syscall.RLIMIT_CPU: uint64(limits.CPU.Round(time.Second).Seconds())}
	if !underRaceDetector {
		ceilings[syscall.RLIMIT_DATA] = uint64(limits.Memory)
	}
	for resource, ceiling := range ceilings {
		if err := syscall.Setrlimit(resource, &syscall.Rlimit{Cur: ceiling, Max: ceiling}); err != nil {
			return err
		}
	}
	return nil
}
