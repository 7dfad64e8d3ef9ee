package sandbox

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
)

const (
	maxOutput = 32 << 20
	// On a busy machine, a child may take patience times its CPU limit, and at least leastPatience.
	patience, leastPatience = 10, time.Minute
)

// Limits bound one render.
type Limits struct {
	// CPU counts in whole seconds.
	CPU time.Duration
	// Memory is lowered to what the container's limit leaves.
	Memory int64
}

// DefaultLimits are enough for the largest charts in common use.
func DefaultLimits() Limits { return Limits{CPU: 20 * time.Second, Memory: 768 << 20} }

// ending is how a child ended.
type ending struct {
	// output has a failure if the chart passed a limit.
	output                *chart.Output
	outOfMemory, outOfCPU bool
}

// runChild renders in a process of its own. A chart that exceeds a limit is a failure in the output, and no error.
func runChild(ctx context.Context, j job, limits Limits) (ending, error) {
	program, err := ownProgram()
	if err != nil {
		return ending{}, err
	}
	var input bytes.Buffer
	encoder := gob.NewEncoder(&input)
	if err := errors.Join(encoder.Encode(limits), encoder.Encode(j)); err != nil {
		return ending{}, err
	}
	bounded, cancel := context.WithTimeout(ctx, max(patience*limits.CPU, leastPatience))
	defer cancel()
	stdout, stderr := &boundedBuffer{full: cancel}, &progress{}
	command := exec.CommandContext(bounded, program)
	// Most renders end before they need a collection, so a child collects only when it nears its memory limit.
	command.Env = []string{childVariable + "=1", "TZ=UTC", "GOMAXPROCS=1", "GOGC=off", "GOTRACEBACK=none"}
	command.Dir = "/"
	command.Stdin = &input
	command.Stdout = stdout
	command.Stderr = stderr
	err = command.Run()

	failure := func(format string, arguments ...any) *chart.Output {
		text := strings.TrimPrefix(stderr.template+": "+fmt.Sprintf(format, arguments...), ": ")
		return &chart.Output{Failure: &chart.Failure{Message: text, Place: text}}
	}
	switch state := command.ProcessState; {
	case stdout.exceeded:
		stderr.template = ""
		return ending{output: failure("it renders more than %d MiB", maxOutput>>20)}, nil
	case err == nil:
		output := &chart.Output{}
		if err := gob.NewDecoder(&stdout.data).Decode(output); err != nil {
			return ending{}, fmt.Errorf("reading what was rendered: %w", err)
		}
		return ending{output: output}, nil
	case ctx.Err() != nil:
		return ending{}, ctx.Err()
	case strings.Contains(stderr.rest, "stack exceeds"):
		return ending{output: failure("it calls itself without end")}, nil
	case strings.Contains(stderr.rest, "out of memory") || strings.Contains(stderr.rest, "cannot allocate memory"):
		output := failure("rendering takes more than %d MiB of memory", limits.Memory>>20)
		return ending{output: output, outOfMemory: true}, nil
	case state != nil && (state.ExitCode() == exitOutOfCPU || state.UserTime()+state.SystemTime() > limits.CPU):
		return ending{output: failure("rendering takes more than %s of CPU time", limits.CPU), outOfCPU: true}, nil
	}
	return ending{}, fmt.Errorf("the process that renders it ended with %w", err)
}

// ownProgram still finds this very program on Linux once its file has been replaced.
func ownProgram() (string, error) {
	if runtime.GOOS == "linux" {
		return "/proc/self/exe", nil
	}
	return os.Executable()
}

// boundedBuffer takes up to maxOutput bytes, and calls full if there are more.
type boundedBuffer struct {
	data     bytes.Buffer
	exceeded bool
	full     func()
}

func (b *boundedBuffer) Write(p []byte) (int, error) {
	b.exceeded = b.exceeded || b.data.Len()+len(p) > maxOutput
	if b.exceeded {
		b.full()
		return 0, errors.New("too much output")
	}
	return b.data.Write(p)
}

// progress reads a child's standard error.
type progress struct {
	// template is the last one that the child began, and rest the start of what it has written since.
	template, rest string
}

func (p *progress) Write(written []byte) (int, error) {
	const kept = 4 << 10
	for p.rest += string(written); strings.HasPrefix(p.rest, progressPrefix) && strings.Contains(p.rest, "\n"); {
		var line string
		line, p.rest, _ = strings.Cut(p.rest, "\n")
		p.template, _ = strconv.Unquote(strings.TrimPrefix(line, progressPrefix))
	}
	p.rest = p.rest[:min(len(p.rest), kept)]
	return len(written), nil
}
