package sandbox

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"syscall"
	"time"
	_ "time/tzdata" // A template may name a time zone, and the child can open no file.

	"github.com/flotilla-dev/flotilla/pkg/builder/build"
	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/builder/helm"
)

const (
	// childVariable is in the environment of a child process.
	childVariable = "FLOTILLA_RENDER_CHART"
	// progressPrefix begins the line with which the child says which template it is at.
	progressPrefix = "rendering "
)

// job is what the parent sends to a child, after its Limits. It may send another once it has the answer.
type job struct {
	Archive []byte
	Request *chart.Request
	// Build, if set, takes the place of the other fields.
	Build *build.Job
}

// answer is what a child sends back. It has Built for a job with a Build, and else Output.
type answer struct {
	Output *chart.Output
	Built  *build.Result
	// Spent is the CPU time that the child has used in all its life.
	Spent time.Duration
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
	input := gob.NewDecoder(os.Stdin)
	var limits Limits
	if err := input.Decode(&limits); err != nil {
		return fmt.Errorf("reading the limits: %w", err)
	}
	if err := confine(limits); err != nil {
		return fmt.Errorf("setting limits: %w", err)
	}
	// Helm's warnings can quote values.
	log.SetOutput(io.Discard)
	answers := gob.NewEncoder(os.Stdout)
	for {
		var j job
		err := input.Decode(&j)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("reading the request: %w", err)
		}
		a := j.run()
		a.Spent, err = timeSpent()
		if err != nil {
			return fmt.Errorf("reading its CPU time: %w", err)
		}
		if err := answers.Encode(a); err != nil {
			return err
		}
	}
}

func (j *job) run() answer {
	if j.Build != nil {
		return answer{Built: new(buildQuietly(j.Build))}
	}
	announce := func(template string) { fmt.Fprintf(os.Stderr, "%s%q\n", progressPrefix, template) }
	return answer{Output: helm.Render(j.Archive, j.Request, announce)}
}

func timeSpent() (time.Duration, error) {
	var usage syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), err
}
