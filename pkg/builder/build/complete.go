package build

import (
	"context"
	"fmt"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/builder/files"
	"github.com/flotilla-dev/flotilla/pkg/builder/tree"
)

const (
	// maxRuns bounds the runs of one build. Each finds out about one more level of bases, links or dependencies.
	maxRuns = 32
	// maxExcerptBytes bounds the files that one build is sent, as they are held: compressed.
	maxExcerptBytes = 64 << 20
)

// Builder completes builds.
type Builder struct {
	// Run calls this package's Run, in a confined process.
	Run func(context.Context, Job) (Result, error)
	// FetchChart returns the archive of a chart's dependency, for the Bundle that the build is for.
	FetchChart func(context.Context, Dependency) ([]byte, error)
}

// Built is a result that needs nothing more. It is shared, and must not be changed.
type Built struct {
	Result
	fingerprint tree.ID
}

// HoldsFor reports whether a build of the same target from a tree would give the same. It reads no content.
func (b *Built) HoldsFor(top *tree.Node) bool { return top.Fingerprint(b.Reads) == b.fingerprint }

// Complete builds a target from a tree. A fault of the files is in the result. An error says nothing of the files,
// and may pass.
//
// earlier is nil, or a build of the same target from any tree. It is returned as it is if it still holds. Otherwise
// it tells which files to send, so that one run is usually enough.
func (b Builder) Complete(ctx context.Context, top *tree.Node, target Target, earlier *Built) (*Built, error) {
	if earlier != nil && earlier.HoldsFor(top) {
		return earlier, nil
	}
	excerpt := firstExcerpt(top, target, earlier)
	job := Job{Target: target, Files: excerpt.Top, Tree: top.ID, Charts: map[Dependency][]byte{}}
	for range maxRuns {
		if excerpt.Bytes > maxExcerptBytes {
			return pastLimit(target, "its files take more than %d MiB, even compressed", maxExcerptBytes>>20), nil
		}
		result, err := b.Run(ctx, job)
		if err != nil {
			return nil, err
		}
		if len(result.NeedsPaths)+len(result.NeedsCharts) == 0 {
			return &Built{Result: result, fingerprint: top.Fingerprint(result.Reads)}, nil
		}
		for _, path := range result.NeedsPaths {
			excerpt.Add(tree.Read{Path: path, Opened: true})
		}
		for _, dependency := range result.NeedsCharts {
			job.Charts[dependency], err = b.FetchChart(ctx, dependency)
			if err != nil {
				return nil, fmt.Errorf("the dependency %s %s from %s: %w",
					dependency.Name, dependency.Version, dependency.Repository, err)
			}
			if totalBytes(job.Charts) > chart.MaxPacked {
				return pastLimit(target, "its dependencies take more than %d MiB", chart.MaxPacked>>20), nil
			}
		}
	}
	return pastLimit(target, "its bases, links or dependencies lie more than %d deep", maxRuns), nil
}

// firstExcerpt has the target, and what an earlier build read unless that has grown too large.
func firstExcerpt(top *tree.Node, target Target, earlier *Built) *tree.Excerpt {
	excerpt := tree.NewExcerpt(top)
	// Run refuses a path that is not valid.
	if path, err := CleanPath(target.Path); err == nil {
		excerpt.Add(tree.Read{Path: path, Opened: true})
	}
	if earlier == nil {
		return excerpt
	}
	for _, read := range earlier.Reads {
		excerpt.Add(read)
	}
	if excerpt.Bytes > maxExcerptBytes {
		return firstExcerpt(top, target, nil)
	}
	return excerpt
}

// pastLimit returns a build that failed before its reads were known. With no fingerprint, it holds for no tree.
func pastLimit(target Target, format string, args ...any) *Built {
	fault := Fault{Position: files.Position{File: target.Path}, Message: fmt.Sprintf(format, args...)}
	return &Built{Result: Result{Faults: Faults{fault}}}
}

func totalBytes(archives map[Dependency][]byte) (total int) {
	for _, archive := range archives {
		total += len(archive)
	}
	return total
}
