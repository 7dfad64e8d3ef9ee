package sandbox

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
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

// job is what the parent sends to a child, after its Limits. It may send another once it has the output.
type job struct {
	Archive []byte
	Request *chart.Request
	// Build, if set, takes the place of the other fields. The answer is then a build.Result.
	Build *build.Job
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
	outputs := gob.NewEncoder(os.Stdout)
	for {
		var j job
		err := input.Decode(&j)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("reading the request: %w", err)
		}
		if j.Build != nil {
			if err := outputs.Encode(buildQuietly(j.Build)); err != nil {
				return err
			}
			continue
		}
		output := helm.Render(j.Archive, j.Request, func(name string) {
			fmt.Fprintf(os.Stderr, "%s%q\n", progressPrefix, name)
		})
		if err := outputs.Encode(output); err != nil {
			return err
		}
	}
}
