package fleet

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// patience bounds each wait for a part to start or stop. It is long because the machine may be busy.
const patience = 3 * time.Minute

// process is a child whose output is appended to a file.
type process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
	err    error // valid once exited is closed
}

func startProcess(log, program string, args ...string) (*process, error) {
	return (*Network)(nil).startProcess(log, program, args...)
}

func (n *Network) startProcess(log, program string, args ...string) (*process, error) {
	out, err := os.OpenFile(log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer out.Close()

	p := &process{cmd: exec.Command(program, args...), log: log, exited: make(chan struct{})}
	p.cmd.Dir = filepath.Dir(log)
	p.cmd.Stdout, p.cmd.Stderr = out, out
	p.cmd.SysProcAttr = childAttributes()
	started := make(chan error)
	go func() {
		// Linux ties the child to the thread that started it, so that thread must outlive it.
		err := n.enter()
		if err == nil {
			err = p.cmd.Start()
		}
		if started <- err; err == nil {
			p.err = p.cmd.Wait()
			close(p.exited)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// kill sends SIGKILL and waits. A nil or ended process is left as it is.
func (p *process) kill() {
	if p != nil {
		_ = p.cmd.Process.Kill() // Fails only if it has ended already.
		<-p.exited
	}
}

// terminate sends SIGTERM, waits, and returns an error unless the exit was clean.
func (p *process) terminate() error {
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // Fails only if it has ended already.
	select {
	case <-p.exited:
		return p.explain(p.err)
	case <-time.After(patience):
		p.kill()
		return p.explain(errors.New("still running long after SIGTERM"))
	}
}

// await polls until check passes, and gives up at once if the process ends.
func (p *process) await(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-p.exited:
			cancel(errors.New(p.cmd.ProcessState.String()))
		case <-ctx.Done():
		}
	}()
	return p.explain(poll(ctx, check))
}

// explain adds the end of the log to err, because the log is gone once the fleet is closed.
func (p *process) explain(err error) error {
	if err == nil {
		return nil
	}
	log, _ := os.ReadFile(p.log) // Without it, err alone is still worth reporting.
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	return fmt.Errorf("%s: %w; its log ends:\n%s", filepath.Base(p.cmd.Path), err, strings.Join(lines[max(0, len(lines)-20):], "\n"))
}

// poll calls check until it passes, and otherwise returns what it last said.
func poll(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var last error
	for {
		err := check(ctx)
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w while waiting: %w", context.Cause(ctx), last)
		case <-time.After(100 * time.Millisecond):
		}
	}
}
