package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/artifact/archives"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/archive"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// backUpCharts saves each artifact that the Bundles have pinned, once: charts, and what was built from sources.
func (r *backupRun) backUpCharts(ctx context.Context, backup *archive.Backup) error {
	for _, b := range backup.Bundles {
		for _, blob := range artifact.PinnedBlobs(&b.Status) {
			if backup.Charts[blob.Digest] != nil {
				continue
			}
			data, err := archives.Read(ctx, r.hub.API.ChartParts(), blob.Digest, blob.Bytes)
			if errors.Is(err, archives.ErrMissing) {
				r.lack("left out %s, which the hub does not have; after a restore it is fetched again",
					describeArtifact(&b.Status, blob.Digest))
				continue
			}
			if err != nil {
				return fmt.Errorf("reading %s: %w", describeArtifact(&b.Status, blob.Digest), err)
			}
			if backup.Charts == nil {
				backup.Charts = map[string][]byte{}
			}
			backup.Charts[blob.Digest] = data
		}
	}
	return nil
}

// restoreCharts writes the saved artifacts of a Bundle's pins, each once.
// The pins must be restored first, because the server deletes an artifact that nothing pins.
func (e *env) restoreCharts(ctx context.Context, status *v1alpha1.BundleStatus, saved map[string][]byte) error {
	for _, blob := range artifact.PinnedBlobs(status) {
		if saved[blob.Digest] == nil {
			continue
		}
		if err := archives.Write(ctx, e.hub.API.ChartParts(), saved[blob.Digest]); err != nil {
			return fmt.Errorf("%s: %w", describeArtifact(status, blob.Digest), err)
		}
	}
	return nil
}

// describeArtifact names what a status has pinned under a digest.
func describeArtifact(status *v1alpha1.BundleStatus, digest string) string {
	for _, pin := range status.ChartPins {
		if pin.Digest == digest {
			return "the chart " + artifact.SourceOfPin(pin).String()
		}
	}
	for _, pin := range status.SourcePins {
		for _, a := range pin.Artifacts {
			if a.Digest == digest {
				return "what was built for " + a.Name + " at " + artifact.Abbreviate(pin.Commit)
			}
		}
	}
	for _, pin := range status.VersionPins {
		if pin.Digest == digest {
			return "the chart " + pin.Repository + " " + pin.Version
		}
	}
	return digest
}
