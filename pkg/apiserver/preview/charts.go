package preview

import (
	"context"
	"errors"

	"github.com/flotilla-dev/flotilla/pkg/artifact/archives"
	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/builder/sandbox"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/pkg/worker/prepare/release"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// maxArchiveBytes bounds the archives that one preview holds in memory.
const maxArchiveBytes = 2 * chart.MaxPacked

// archives returns that of each chart. One that has no pin is fetched, and not stored.
func (t *trial) archives() ([]chart.Archive, error) {
	specs, total := t.bundle.Spec.Charts, 0
	all := make([]chart.Archive, len(specs))
	for i := range specs {
		archive, err := t.archive(t.ctx, &specs[i])
		if total += len(archive); total > maxArchiveBytes {
			err = errors.New("a preview holds at most 32 MiB of archives")
		}
		if err != nil {
			return nil, plan.ChartUnavailable(&specs[i], err)
		}
		all[i] = chart.Inline(archive)
	}
	return all, nil
}

func (t *trial) archive(ctx context.Context, spec *v1alpha1.Chart) ([]byte, error) {
	if len(spec.Archive) > 0 {
		return spec.Archive, nil
	}
	source, pins := chart.SourceOf(spec), t.bundle.Status.ChartPins
	if i := source.Find(pins, t.bundle.Status.Revision, false); i >= 0 {
		archive, err := archives.Read(ctx, t.clients.Hub.FederationV1alpha1().ChartParts(), pins[i])
		if !errors.Is(err, archives.ErrMissing) {
			return archive, err
		}
		source = chart.PinnedSource(pins[i])
	}
	return t.fetcher.Fetch(ctx, t.owner(), source)
}

// renderGeneric gives a template what replica rules divide. No meter is open while the charts are rendered.
func (t *trial) renderGeneric(template *template.Template) error {
	meter := t.newMeter()
	inputs, err := template.ChartInputs(meter, nil)
	if meter.Close(); err != nil {
		return err
	}
	documents, err := release.Generic(t.ctx, t.charts, inputs, sandbox.Turn{Owner: t.owner()})
	if err != nil {
		return err
	}
	meter = t.newMeter()
	defer meter.Close()
	return template.SetGeneric(meter, documents)
}
