package resolve

import (
	"context"
	"errors"
	"fmt"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/artifact/archives"
	"github.com/flotilla-dev/flotilla/pkg/controller/background"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Open gives each artifact that Resolve returned for some content the way to its bytes.
func (r *Resolver) Open(
	ctx context.Context, owner manifest.Owner, content *v1alpha1.Content, artifacts []v1alpha1.Artifact,
) ([]template.Artifact, error) {
	var opened []template.Artifact
	for i, reference := range artifact.References(content) {
		source := reference.ResolvedTo(artifacts).Source
		size := artifacts[i].Bytes
		read := func(ctx context.Context) ([]byte, error) { return r.read(ctx, owner, source, size) }
		opened = append(opened, template.Artifact{Artifact: artifacts[i], Read: read})
	}
	// The artifacts of sources come after those of references, and those of entries come last.
	entries := artifact.Entries(content)
	for _, a := range artifacts[len(opened) : len(artifacts)-len(entries)] {
		built, err := r.OpenBuilt(ctx, owner, a)
		if err != nil {
			return nil, err
		}
		opened = append(opened, built)
	}
	for _, entry := range entries {
		a := template.Artifact{Artifact: artifacts[len(opened)]}
		if a.Kind == v1alpha1.ArtifactChart {
			source, size := entry.Source(a.Version, a.Digest), a.Bytes
			a.Read = func(ctx context.Context) ([]byte, error) { return r.read(ctx, owner, source, size) }
		}
		opened = append(opened, a)
	}
	return opened, nil
}

// read returns the bytes of an artifact. If the hub has lost them, it fetches the very same artifact again.
func (r *Resolver) read(ctx context.Context, owner manifest.Owner, source artifact.Source, size int64) ([]byte, error) {
	data, err := archives.Read(ctx, r.Parts, source.Digest, size)
	if !errors.Is(err, archives.ErrMissing) {
		return data, err
	}
	if err := r.refetch(ctx, owner, source); err != nil {
		return nil, err
	}
	return archives.Read(ctx, r.Parts, source.Digest, size)
}

// refetch fetches and stores an artifact that the hub has lost. All members of a Bundle share one attempt,
// and for a while its failure.
func (r *Resolver) refetch(ctx context.Context, owner manifest.Owner, source artifact.Source) error {
	key := owner.String() + " " + source.Digest
	if failure, failed := r.failures.Get(key); failed {
		return failure.(error)
	}
	_, err, _ := r.refetches.Do(key, func() (any, error) {
		data, err := r.Fetcher.Fetch(ctx, owner, source)
		if err == nil {
			return nil, r.collector.store(ctx, data)
		}
		if ctx.Err() == nil {
			err = fmt.Errorf("%w, and cannot fetch it again: %w", archives.ErrMissing, err)
			r.failures.Set(key, err, background.LastRetry)
		}
		return nil, err
	})
	return err
}
