package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// watchFootprint samples the memory of some processes and their descendants. finish returns the peak, in MiB.
func watchFootprint(ctx context.Context, pids []int) (finish func() float64) {
	const interval = 200 * time.Millisecond
	ctx, stop := context.WithCancel(ctx)
	result := make(chan float64, 1)
	go func() {
		peak := 0.0
		for {
			sum := 0.0
			for _, pid := range pids {
				sum += footprintMiB(fmt.Sprint(pid))
			}
			peak = max(peak, sum)
			if pause(ctx, interval) != nil {
				result <- peak
				return
			}
		}
	}()
	return func() float64 {
		stop()
		return <-result
	}
}

// footprintMiB returns the proportional set size of a process and its descendants. Unlike the resident size, that
// counts a page once if several of them map it, as they do with a program that they share.
func footprintMiB(pid string) float64 {
	_, rest, found := strings.Cut(readProc(pid, "smaps_rollup"), "\nPss:")
	if !found {
		return 0
	}
	kib, _, _ := strings.Cut(rest, "kB")
	sum := number(kib) / 1024
	threads, _ := filepath.Glob("/proc/" + pid + "/task/*") // The pattern is valid.
	for _, thread := range threads {
		for child := range strings.FieldsSeq(readProc(pid, "task/"+filepath.Base(thread)+"/children")) {
			// Until a child has started its own program, it reports its parent's memory as its own.
			if readProc(child, "cmdline") != readProc(pid, "cmdline") {
				sum += footprintMiB(child)
			}
		}
	}
	return sum
}

// cpuWithChildren returns the CPU seconds of some processes, and of their children that have ended.
func cpuWithChildren(pids []int) float64 {
	const ticksPerSecond = 100
	seconds := cpuSeconds(pids...)
	for _, pid := range pids {
		stat := readProc(fmt.Sprint(pid), "stat")
		fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
		if len(fields) > 14 {
			seconds += (number(fields[13]) + number(fields[14])) / ticksPerSecond
		}
	}
	return seconds
}

// readProc returns "" for a process that has ended.
func readProc(pid, file string) string {
	text, _ := os.ReadFile(filepath.Join("/proc", pid, file))
	return string(text)
}
