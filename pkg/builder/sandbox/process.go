package sandbox

import (
	"context"
	"encoding/gob"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/builder/build"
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

// ending is how a job ended.
type ending struct {
	// output has a failure if the chart passed a limit.
	output                *chart.Output
	outOfMemory, outOfCPU bool
	// built takes the place of output if a build has come to its end.
	built *build.Result
	// livesOn is true if the process could take another job.
	livesOn bool
}

// child is a process that renders. Its limits are for all of its jobs together.
type child struct {
	limits Limits
	// spent is how much of its CPU time it has used.
	spent   time.Duration
	command *exec.Cmd
	jobs    *gob.Encoder
	answers *gob.Decoder
	stdout  *io.LimitedReader
	stderr  progress
	// stop ends the process, waits for that, and returns how it ended. It may be called again.
	stop func() error
}

// startChild calls ended once the process has ended, or if it cannot be started.
func startChild(limits Limits, ended func()) (_ *child, err error) {
	defer func() {
		if err != nil {
			ended()
		}
	}()
	program, err := ownProgram()
	if err != nil {
		return nil, err
	}
	c := &child{limits: limits, command: exec.Command(program)} //nolint:noctx // stop ends it.
	// Most renders end before they need a collection, so a child collects only when it nears its memory limit.
	c.command.Env = []string{childVariable + "=1", "TZ=UTC", "GOMAXPROCS=1", "GOGC=off", "GOTRACEBACK=none"}
	c.command.Dir = "/"
	c.command.Stderr = &c.stderr
	stdin, err := c.command.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := c.command.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := c.command.Start(); err != nil {
		return nil, err
	}
	c.stdout = &io.LimitedReader{R: stdout}
	c.jobs = gob.NewEncoder(stdin)
	c.answers = gob.NewDecoder(c.stdout)
	c.stop = sync.OnceValue(func() error {
		defer ended()
		c.kill()
		return c.command.Wait()
	})
	_ = c.jobs.Encode(limits) // If the process has ended already, its first job tells why.
	return c, nil
}

func (c *child) kill() {
	_ = c.command.Process.Kill() // It fails only if the process has ended.
}

// run has the child do a job. A chart that exceeds a limit is a failure in the output, and no error.
// Unless the ending says that the child lives on, it has been stopped.
func (c *child) run(ctx context.Context, j job) (ending, error) {
	bounded, cancel := context.WithTimeout(ctx, max(patience*c.limits.CPU, leastPatience))
	defer cancel()
	spare := context.AfterFunc(bounded, c.kill)
	c.stdout.N = maxOutput
	var a answer
	err := c.jobs.Encode(j)
	if err == nil {
		err = c.answers.Decode(&a)
	}
	if spare() && err == nil {
		c.spent = a.Spent
		return ending{output: a.Output, built: a.Built, livesOn: true}, nil
	}
	exit := c.stop()
	if ctx.Err() != nil {
		return ending{}, ctx.Err()
	}
	return c.explain(exit)
}

// explain returns the ending of a child that has stopped with no output.
func (c *child) explain(exit error) (ending, error) {
	stderr, state, limits := &c.stderr, c.command.ProcessState, c.limits
	failure := func(format string, arguments ...any) *chart.Output {
		text := strings.TrimPrefix(stderr.template+": "+fmt.Sprintf(format, arguments...), ": ")
		return &chart.Output{Failure: &chart.Failure{Message: text, Place: text}}
	}
	switch {
	case c.stdout.N == 0:
		stderr.template = ""
		return ending{output: failure("it renders more than %d MiB", maxOutput>>20)}, nil
	case strings.Contains(stderr.rest, "stack exceeds"):
		return ending{output: failure("it calls itself without end")}, nil
	case strings.Contains(stderr.rest, "out of memory") || strings.Contains(stderr.rest, "cannot allocate memory"):
		output := failure("rendering takes more than %d MiB of memory", limits.Memory>>20)
		return ending{output: output, outOfMemory: true}, nil
	case state != nil && (state.ExitCode() == exitOutOfCPU || state.UserTime()+state.SystemTime() > limits.CPU):
		return ending{output: failure("rendering takes more than %s of CPU time", limits.CPU), outOfCPU: true}, nil
	}
	return ending{}, fmt.Errorf("the process that renders it ended with %w", exit)
}

// ownProgram still finds this very program on Linux once its file has been replaced.
func ownProgram() (string, error) {
	if runtime.GOOS == "linux" {
		return "/proc/self/exe", nil
	}
	return os.Executable()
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
