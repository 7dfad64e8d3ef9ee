package runner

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

	"github.com/flotilla-dev/flotilla/pkg/chart"
)

const (
	maxOutput = 32 << 20
	// patience is how many times its CPU limit a child may take on a busy machine.
	patience = 10
)

// Limits bound one render.
type Limits struct {
	// CPU counts in whole seconds.
	CPU    time.Duration
	Memory int64
}

// DefaultLimits are enough for the largest charts in common use.
func DefaultLimits() Limits { return Limits{CPU: 20 * time.Second, Memory: 768 << 20} }

// runChild renders in a process of its own. A chart that exceeds a limit is a failure in the output, and no error.
func runChild(ctx context.Context, j job) (*chart.Output, error) {
	program, err := ownProgram()
	if err != nil {
		return nil, err
	}
	var input bytes.Buffer
	if err := gob.NewEncoder(&input).Encode(j); err != nil {
		return nil, err
	}
	bounded, cancel := context.WithTimeout(ctx, patience*j.Limits.CPU)
	defer cancel()
	stdout, stderr := &boundedBuffer{full: cancel}, &progress{}
	command := exec.CommandContext(bounded, program)
	command.Env, command.Dir = []string{childVariable + "=1", "TZ=UTC", "GOMAXPROCS=1", "GOTRACEBACK=none"}, "/"
	command.Stdin, command.Stdout, command.Stderr = &input, stdout, stderr
	err = command.Run()

	exceeded := func(format string, arguments ...any) (*chart.Output, error) {
		text := strings.TrimPrefix(stderr.template+": "+fmt.Sprintf(format, arguments...), ": ")
		return &chart.Output{Failure: &chart.Failure{Message: text, Place: text}}, nil
	}
	switch state := command.ProcessState; {
	case stdout.exceeded:
		stderr.template = ""
		return exceeded("it renders more than %d MiB", maxOutput>>20)
	case err == nil:
		output := &chart.Output{}
		if err := gob.NewDecoder(&stdout.data).Decode(output); err != nil {
			return nil, fmt.Errorf("reading what was rendered: %w", err)
		}
		return output, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case strings.Contains(stderr.rest, "stack exceeds"):
		return exceeded("it calls itself without end")
	case strings.Contains(stderr.rest, "out of memory") || strings.Contains(stderr.rest, "cannot allocate memory"):
		return exceeded("rendering takes more than %d MiB of memory", j.Limits.Memory>>20)
	case state != nil && state.UserTime()+state.SystemTime() > j.Limits.CPU*9/10:
		return exceeded("rendering takes more than %s of CPU time", j.Limits.CPU)
	}
	return nil, fmt.Errorf("the process that renders it ended with %w", err)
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
	if b.exceeded = b.exceeded || b.data.Len()+len(p) > maxOutput; b.exceeded {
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
