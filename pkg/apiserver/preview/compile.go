package preview

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/artifact/archives"
	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/builder/sandbox"
	"github.com/flotilla-dev/flotilla/pkg/hub/fromhost"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/pkg/worker/prepare/release"
)

// maxArtifactBytes bounds the artifacts that one preview holds in memory.
const maxArtifactBytes = 2 * chart.MaxPacked

var errTooManyBytes = fmt.Errorf("a preview holds at most %d MiB of archives", maxArtifactBytes>>20)

// loadLatest returns the Bundle's latest revision.
func (t *trial) loadLatest(fleet *placement.Fleet) (plan.Revision, error) {
	content := &t.bundle.Spec.Content
	host, listings, err := fromhost.Read(t.ctx, t.clients.HostObjects, t.owner(), content)
	if err != nil {
		return plan.Revision{}, err
	}
	t.host = sets.New[manifest.ID]()
	for _, object := range host {
		t.host.Insert(object.ID)
	}
	latest := plan.Revision{Content: content}
	latest.Template, err = t.compile(host)
	if err != nil || len(listings) == 0 && !template.LeavesOut(content) {
		return latest, err
	}
	meter := t.newMeter()
	defer meter.Close()
	if err := meter.Charge(plan.CandidatesWork(t.bundle, fleet)); err != nil {
		return latest, err
	}
	members := plan.Candidates(t.bundle, fleet)
	variants := fromhost.NewVariants(fromhost.Shared{
		Owner: t.owner(), Content: content, Template: latest.Template, Objects: host,
	})
	latest.Variants, err = variants.Build(meter, fromhost.Request{Members: members, Listings: listings})
	t.host.Insert(variants.Delivered()...)
	return latest, err
}

// compile returns the template that all members share.
func (t *trial) compile(host fromhost.Objects) (*template.Template, error) {
	spec := &t.bundle.Spec
	artifacts, err := t.resolve()
	if err != nil {
		return nil, err
	}
	meter := t.newMeter()
	compiled, err := host.Compile(template.Input{
		Marks:   manifest.Marks{Hub: t.members.Hub, Owner: t.owner()},
		Content: &spec.Content, Ignore: spec.Drift.Ignore, Artifacts: artifacts, Meter: meter,
	})
	meter.Close()
	if err != nil || len(spec.Replicas) == 0 || !compiled.HasGenerators() {
		return compiled, err
	}
	if err := t.renderGeneric(compiled); err != nil {
		return nil, plan.RenderFailed(err)
	}
	return compiled, nil
}

// resolve resolves the latest revision as the controller would. What it has to fetch is held in memory, and not stored.
func (t *trial) resolve() ([]template.Artifact, error) {
	held := &heldArtifacts{byDigest: map[string][]byte{}}
	built, err := t.resolveSources(held)
	if err != nil {
		return nil, err
	}
	charts, err := t.resolveCharts(held)
	if err != nil {
		return nil, plan.Unresolved(err)
	}
	versions, err := t.resolveVersions(held)
	return slices.Concat(charts, built, versions), err
}

// resolveCharts returns the charts that come from repositories.
func (t *trial) resolveCharts(held *heldArtifacts) ([]template.Artifact, error) {
	obtain := func(source artifact.Source) (artifact.Blob, error) {
		if held.bytes > maxArtifactBytes {
			return artifact.Blob{}, errTooManyBytes
		}
		data, err := t.fetcher.Fetch(t.ctx, t.owner(), source)
		if err != nil {
			return artifact.Blob{}, err
		}
		return held.add(data)
	}
	content, status := &t.bundle.Spec.Content, &t.bundle.Status
	resolution := artifact.NewResolution(status.ChartPins, plan.LastRollback(t.bundle), obtain)
	artifacts, err := resolution.Resolve(status.Revision, content, nil)
	if err != nil {
		return nil, err
	}
	var opened []template.Artifact
	for i, reference := range artifact.References(content) {
		a := artifacts[i]
		if err := t.hold(held, reference.ResolvedTo(artifacts).Source, a.Bytes); err != nil {
			return nil, &artifact.Error{Reference: reference, Err: err}
		}
		read := func(context.Context) ([]byte, error) { return held.byDigest[a.Digest], nil }
		opened = append(opened, template.Artifact{Artifact: a, Read: read})
	}
	return opened, nil
}

// hold reads a pinned artifact from the hub or, if the hub has lost it, from its source.
func (t *trial) hold(held *heldArtifacts, source artifact.Source, size int64) error {
	if held.byDigest[source.Digest] != nil {
		return nil
	}
	data, err := archives.Read(t.ctx, t.clients.Hub.FederationV1alpha1().ChartParts(), source.Digest, size)
	if errors.Is(err, archives.ErrMissing) {
		data, err = t.fetcher.Fetch(t.ctx, t.owner(), source)
	}
	if err != nil {
		return err
	}
	_, err = held.add(data)
	return err
}

// heldArtifacts are those that one preview has in memory.
type heldArtifacts struct {
	byDigest map[string][]byte
	bytes    int
}

func (h *heldArtifacts) add(data []byte) (artifact.Blob, error) {
	h.bytes += len(data)
	if h.bytes > maxArtifactBytes {
		return artifact.Blob{}, errTooManyBytes
	}
	blob := artifact.BlobOf(data)
	h.byDigest[blob.Digest] = data
	return blob, nil
}

// renderGeneric gives a template what replica rules divide. No meter is open while the generators run.
func (t *trial) renderGeneric(compiled *template.Template) error {
	meter := t.newMeter()
	tasks, err := compiled.Tasks(meter, nil)
	meter.Close()
	if err != nil {
		return err
	}
	outputs, err := template.RunTasks(t.ctx, tasks, release.Generic(t.charts, sandbox.Turn{Owner: t.owner()}))
	if err != nil {
		return err
	}
	meter = t.newMeter()
	defer meter.Close()
	return compiled.SetGeneric(meter, outputs)
}
