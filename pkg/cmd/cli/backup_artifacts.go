package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/artifact/archives"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/archive"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// backUpCharts saves the archive of each pin of the Bundles, once.
func (r *backupRun) backUpCharts(ctx context.Context, backup *archive.Backup) error {
	for _, b := range backup.Bundles {
		for _, pin := range b.Status.ChartPins {
			if backup.Charts[pin.Digest] != nil {
				continue
			}
			switch data, err := archives.Read(ctx, r.hub.API.ChartParts(), pin.Digest, pin.Bytes); {
			case errors.Is(err, archives.ErrMissing):
				r.lack("left out the chart %s, which the hub does not have; after a restore it is fetched again",
					artifact.SourceOfPin(pin))
			case err != nil:
				return fmt.Errorf("reading the chart %s: %w", artifact.SourceOfPin(pin), err)
			case backup.Charts == nil:
				backup.Charts = map[string][]byte{pin.Digest: data}
			default:
				backup.Charts[pin.Digest] = data
			}
		}
	}
	return nil
}

// restoreCharts comes after the pins are back, because the server deletes an archive that has none.
func (e *env) restoreCharts(ctx context.Context, pins []v1alpha1.ChartPin, saved map[string][]byte) error {
	for i, pin := range pins {
		if saved[pin.Digest] == nil || slices.ContainsFunc(pins[:i], func(p v1alpha1.ChartPin) bool {
			return p.Digest == pin.Digest
		}) {
			continue
		}
		if err := archives.Write(ctx, e.hub.API.ChartParts(), saved[pin.Digest]); err != nil {
			return fmt.Errorf("the chart %s: %w", artifact.SourceOfPin(pin), err)
		}
	}
	return nil
}
