package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
)

// cost is what the fleet has used. Figures from /proc are NaN where there is none.
type cost struct {
	cpu                                             cpu
	hubWrites, hubReads, memberWrites, memberOthers float64
	// peak is the server's highest resident memory since it started, in MiB.
	peak float64
}

// cpu is in seconds. The bench's share includes the clusters' etcd and the simulated members.
type cpu struct{ server, host, members, bench float64 }

func (c cpu) since(before cpu) cpu {
	return cpu{c.server - before.server, c.host - before.host, c.members - before.members, c.bench - before.bench}
}

func (b *bench) cpu() cpu {
	c := cpu{
		server: cpuSeconds(b.fleet.Server.PID()),
		host:   cpuSeconds(b.fleet.Host.PIDs()...),
		bench:  cpuSeconds(os.Getpid()),
	}
	for _, member := range b.fleet.Members {
		c.members += cpuSeconds(member.PIDs()...)
	}
	return c
}

func cpuSeconds(pids ...int) (seconds float64) {
	const ticksPerSecond = 100
	for _, pid := range pids {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)) // Without it, there are no fields.
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		if len(fields) < 13 {
			return math.NaN()
		}
		seconds += (number(fields[11]) + number(fields[12])) / ticksPerSecond
	}
	return seconds
}

func peakMiB(pid int) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // Without it, there is no number.
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	kib, _, _ := strings.Cut(rest, "kB")
	return number(kib) / 1024
}

func number(text string) float64 {
	value, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil {
		return math.NaN()
	}
	return value
}

// quiet waits until the fleet has finished what it was doing, but not for ever: it may never rest.
func (b *bench) quiet(ctx context.Context) error {
	const window, idleCores = 500 * time.Millisecond, 0.25
	for range 60 {
		before := b.cpu()
		if err := pause(ctx, window); err != nil {
			return err
		}
		used := b.cpu().since(before)
		if total := used.server + used.host + used.members + used.bench; math.IsNaN(total) {
			return pause(ctx, 3*time.Second)
		} else if total < idleCores*window.Seconds() {
			return nil
		}
	}
	progress("  the fleet does not go quiet")
	return nil
}

// measure returns what work and its aftermath cost, starting from a quiet fleet.
func (b *bench) measure(ctx context.Context, work func() error) (cost, error) {
	finishCounting, err := b.startCounting(ctx)
	if err != nil {
		return cost{}, err
	}
	if err := b.quiet(ctx); err != nil {
		return cost{}, err
	}
	requests, err := b.fleet.Server.Metrics(ctx)
	if err != nil {
		return cost{}, err
	}
	c, err := b.costSince(ctx, requests, b.cpu(), work)
	if err != nil {
		return cost{}, err
	}
	return c, finishCounting()
}

func (b *bench) costSince(ctx context.Context, before fleet.Metrics, used cpu, work func() error) (cost, error) {
	finishProfile := b.startProfile(ctx)
	err := work()
	c := cost{cpu: b.cpu().since(used), peak: peakMiB(b.fleet.Server.PID())}
	if err := errors.Join(err, finishProfile()); err != nil {
		return cost{}, err
	}
	// Writes that trail the work are counted too.
	if err := b.quiet(ctx); err != nil {
		return cost{}, err
	}
	after, err := b.fleet.Server.Metrics(ctx)
	hub := func(m fleet.Metrics) float64 { return m.Sum("apiserver_request_total", fleet.APIGroupLabel) }
	const members = "flotilla_member_requests_total"
	c.hubWrites = after.HubWrites() - before.HubWrites()
	c.memberWrites = after.MemberWrites() - before.MemberWrites()
	c.hubReads = hub(after) - hub(before) - c.hubWrites
	c.memberOthers = after.Sum(members) - before.Sum(members) - c.memberWrites
	return c, err
}

// startProfile saves profiles of the server's CPU and heap until finish is called, and then one of its heap. The
// server must be told the length of a profile in advance, so there are many short ones, for pprof to merge.
func (b *bench) startProfile(ctx context.Context) (finish func() error) {
	if b.profile == "" {
		return func() error { return nil }
	}
	save := func(kind, path string) error {
		data, err := b.fleet.Server.Get(ctx, path)
		if err != nil {
			return fmt.Errorf("profiling: %w", err)
		}
		b.profiles++
		name := fmt.Sprintf("%s.%s.%04d.pprof", b.report.row, kind, b.profiles)
		return os.WriteFile(filepath.Join(b.profile, name), data, 0o600)
	}
	running, stop := context.WithCancel(ctx)
	done := make(chan error)
	go func() {
		err := os.MkdirAll(b.profile, 0o700)
		for err == nil && running.Err() == nil {
			// What sets the peak is often gone by the end.
			err = errors.Join(save("cpu", "/debug/pprof/profile?seconds=3"), save("during", "/debug/pprof/heap"))
		}
		done <- err
	}()
	return func() error {
		stop()
		return errors.Join(<-done, save("heap", "/debug/pprof/heap?gc=1"))
	}
}
