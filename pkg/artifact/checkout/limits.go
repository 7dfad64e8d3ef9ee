package checkout

import (
	"context"
	"time"

	"k8s.io/utils/clock"

	"github.com/flotilla-dev/flotilla/pkg/builder/tree"
)

// Options are how a Remote is to fetch.
type Options struct {
	Limits Limits
	Clock  clock.WithDelayedExecution
	// EnterLarge, if set, is called when a fetch has read more than 1 MiB, and may make it wait for a turn.
	EnterLarge func(context.Context) (leave func(), _ error)
}

// DefaultOptions have the default limits, the real clock and no turns.
func DefaultOptions() Options { return Options{Limits: DefaultLimits(), Clock: clock.RealClock{}} }

// Limits bound one call of a Remote.
type Limits struct {
	// Transfer bounds a pack or layer as it is sent, Unpacked all that is in it, and Memory what is kept of that.
	Transfer, Unpacked, Memory int64
	// File bounds a file that is kept. A larger one is a fault only for a build that reads it.
	File int64
	// Entries bounds the files and folders, and Depth the names in one path.
	Entries, Depth int
	// Refs bounds the list of branches and tags, in bytes.
	Refs int64
	Time time.Duration
}

// DefaultLimits leave room for a repository of 200,000 files.
func DefaultLimits() Limits {
	return Limits{
		Transfer: 256 << 20,
		Unpacked: 1 << 30,
		Memory:   256 << 20,
		File:     16 << 20,
		Entries:  250_000,
		Depth:    64,
		Refs:     64 << 20,
		Time:     5 * time.Minute,
	}
}

// Check returns a *Fault if a tree, or as much of it as has been read, is past a limit.
func (l Limits) Check(totals tree.Totals) error {
	switch {
	case totals.Entries > l.Entries:
		return Faultf("it has more than %d files and folders", l.Entries)
	case totals.Depth > l.Depth:
		return Faultf("its folders lie more than %d deep", l.Depth)
	case totals.Memory > l.Memory:
		return Faultf("its files take more than %d MiB of memory, even compressed", l.Memory>>20)
	}
	return nil
}

// CheckTransfer returns a *Fault if so many bytes may not be fetched.
func (l Limits) CheckTransfer(bytes int64) error {
	if bytes > l.Transfer {
		return Faultf("it is larger than %d MiB, as it is sent", l.Transfer>>20)
	}
	return nil
}

// CheckUnpacked returns a *Fault if so many bytes may not be unpacked.
func (l Limits) CheckUnpacked(bytes int64) error {
	if bytes > l.Unpacked {
		return Faultf("it unpacks to more than %d MiB", l.Unpacked>>20)
	}
	return nil
}
