package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"
)

const (
	maxStack    = 64 << 20
	lowPriority = 10
	// exitOutOfCPU is the exit code of a child that has used up its CPU time.
	exitOutOfCPU = 3

	// arena is the unit in which Go's runtime reserves addresses for its heap, on 64-bit systems.
	arena = 64 << 20
	// startMemory is about what a child holds before it has read its job.
	startMemory = 16 << 20
	// spareAddresses are for the runtime's own tables. They are too few for another arena.
	spareAddresses = 48 << 20
	paddingBlock   = 1 << 20
)

// padding takes up the addresses that the heap must not use. It is never touched, and so takes no memory.
var padding [][]byte

// confine limits the process for the rest of its life.
// With no descriptors left, it can open neither a file nor a socket.
func confine(limits Limits) error {
	// The runtime needs descriptors of its own for the first timer.
	time.Sleep(time.Nanosecond)
	exitWhenOutOfCPU()
	debug.SetMaxStack(maxStack)
	_ = syscall.Setpriority(syscall.PRIO_PROCESS, 0, lowPriority) // The server then only has to share the CPU evenly.
	if !underRaceDetector {
		if err := limitMemory(limits.Memory); err != nil {
			return err
		}
	}
	debug.SetMemoryLimit(limits.Memory/2 + int64(len(padding))*paddingBlock)
	// The kernel signals at the first limit, and kills at the second.
	seconds := uint64(limits.CPU.Round(time.Second).Seconds())
	return errors.Join(
		syscall.Setrlimit(syscall.RLIMIT_CPU, &syscall.Rlimit{Cur: seconds, Max: seconds + 1}),
		setLimit(syscall.RLIMIT_NOFILE, 0),
		setLimit(syscall.RLIMIT_CORE, 0),
	)
}

// exitWhenOutOfCPU has the process say why it ends. Its parent cannot tell from the CPU time that it used,
// because on a busy machine the kernel counts more towards the limit than it reports afterwards.
func exitWhenOutOfCPU() {
	exceeded := make(chan os.Signal, 1)
	signal.Notify(exceeded, syscall.SIGXCPU)
	go func() {
		<-exceeded
		os.Exit(exitOutOfCPU)
	}()
}

// limitMemory makes any allocation fail that would take the process past an amount.
//
// It limits addresses, because Linux does not apply RLIMIT_DATA to a mapping that replaces a reserved range, which is
// how Go's heap grows: under that limit, one allocation of any size succeeds. The runtime reserves whole arenas, and
// starts at a random place in the first, so padding takes up what is too much of them.
func limitMemory(bytes int64) error {
	before, err := addressSpace()
	if err != nil {
		// This is not Linux.
		return setLimit(syscall.RLIMIT_DATA, bytes)
	}
	reserved := before
	for reserved < before+arena {
		padding = append(padding, make([]byte, paddingBlock))
		reserved, err = addressSpace()
		if err != nil {
			return err
		}
	}
	// The heap has just begun a new arena. The runtime's tables take up to a thirty-second of the heap.
	heap := bytes - startMemory - bytes/32
	furtherArenas := heap / arena
	for range (arena - heap%arena) / paddingBlock {
		padding = append(padding, make([]byte, paddingBlock))
	}
	return setLimit(syscall.RLIMIT_AS, reserved+furtherArenas*arena+spareAddresses)
}

// addressSpace returns how many bytes of addresses the process has.
func addressSpace() (int64, error) {
	text, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return 0, err
	}
	var pages int64
	_, err = fmt.Sscan(string(text), &pages)
	return pages * int64(os.Getpagesize()), err
}

func setLimit(resource int, ceiling int64) error {
	return syscall.Setrlimit(resource, &syscall.Rlimit{Cur: uint64(ceiling), Max: uint64(ceiling)})
}
