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

// backUpCharts saves the archive of each chart that the Bundles have pinned, once.
func (r *backupRun) backUpCharts(ctx context.Context, backup *archive.Backup) error {
	for _, b := range backup.Bundles {
		for _, pin := range b.Status.ChartPins {
			if backup.Charts[pin.Digest] != nil {
				continue
			}
			data, err := archives.Read(ctx, r.hub.API.ChartParts(), pin.Digest, pin.Bytes)
			if errors.Is(err, archives.ErrMissing) {
				r.lack("left out the chart %s, which the hub does not have; after a restore it is fetched again",
					artifact.SourceOfPin(pin))
				continue
			}
			if err != nil {
				return fmt.Errorf("reading the chart %s: %w", artifact.SourceOfPin(pin), err)
			}
			if backup.Charts == nil {
				backup.Charts = map[string][]byte{}
			}
			backup.Charts[pin.Digest] = data
		}
	}
	return nil
}

// restoreCharts writes the saved archives of a Bundle's pins, each once.
// The pins must be restored first, because the server deletes an archive that nothing pins.
func (e *env) restoreCharts(ctx context.Context, pins []v1alpha1.ChartPin, saved map[string][]byte) error {
	written := map[string]bool{}
	for _, pin := range pins {
		if saved[pin.Digest] == nil || written[pin.Digest] {
			continue
		}
		written[pin.Digest] = true
		if err := archives.Write(ctx, e.hub.API.ChartParts(), saved[pin.Digest]); err != nil {
			return fmt.Errorf("the chart %s: %w", artifact.SourceOfPin(pin), err)
		}
	}
	return nil
}
