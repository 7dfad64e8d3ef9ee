package preview

import (
	"context"
	"fmt"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/artifact/archives"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// HasReached reports whether some source of a Bundle is at a commit, or at one that descends from it.
func (p *Previewer) HasReached(ctx context.Context, b *v1alpha1.Bundle, commit string) (bool, error) {
	return p.sources.HasReached(ctx, b, commit)
}

// resolveSources returns what the latest revision takes from its sources. As for the controller, a source from which
// it reads the same as before keeps its commit. Any other is fetched and built in memory. An error is a *plan.Problem.
func (t *trial) resolveSources(held *heldArtifacts) ([]template.Artifact, error) {
	status := &t.bundle.Status
	var opened []template.Artifact
	// fresh is the first commit that has not been checked yet.
	var fresh *v1alpha1.SourceCommit
	for _, reading := range artifact.Readings(&t.bundle.Spec.Content) {
		pin := reading.PinFor(status.SourcePins, status.Revision)
		if pin == nil {
			// A preview at another ref raises the revision with no write that would carry the other sources over.
			pin = reading.PinFor(status.SourcePins, status.Revision-1)
		}
		if pin != nil {
			stored, err := t.readPinned(held, pin)
			if err != nil {
				failure := artifact.NewFailure(v1alpha1.ReasonSourceUnavailable, pin.Source, pin.Commit, err)
				return nil, problemOf(failure)
			}
			opened = append(opened, stored...)
			continue
		}
		wanted, isRead := reading.ToRead(t.bundle, nil)
		if !isRead {
			return nil, awaitingPromotion("source " + reading.Name)
		}
		found := t.sources.Read(t.ctx, t.owner(), wanted)
		if found.Failure != nil {
			return nil, problemOf(found.Failure)
		}
		if fresh == nil {
			fresh = &found.Commit
		}
		for i, built := range found.Builds {
			if _, err := held.add(built.Data); err != nil {
				return nil, &plan.Problem{Reason: v1alpha1.ReasonLimitExceeded, Message: err.Error()}
			}
			opened = append(opened, open(found.Artifacts[i], built.Data, built.Places()))
		}
	}
	if fresh == nil {
		return opened, nil
	}
	return opened, t.checkSources(opened, fresh)
}

func (t *trial) readPinned(held *heldArtifacts, pin *v1alpha1.SourcePin) ([]template.Artifact, error) {
	var opened []template.Artifact
	for _, a := range pin.Artifacts {
		data, err := archives.Read(t.ctx, t.clients.Hub.FederationV1alpha1().ChartParts(), a.Digest, a.Bytes)
		if err == nil {
			_, err = held.add(data)
		}
		if err != nil {
			return nil, fmt.Errorf("reading what was built for %s: %w", a.Name, err)
		}
		opened = append(opened, open(a, data, nil))
	}
	return opened, nil
}

func open(a v1alpha1.Artifact, data []byte, places []string) template.Artifact {
	if a.Kind == v1alpha1.ArtifactChart {
		return template.Artifact{Artifact: a, Read: func(context.Context) ([]byte, error) { return data, nil }}
	}
	return template.Artifact{Artifact: a, Data: data, Places: places}
}

// checkSources returns the problem with which the controller would refuse a commit, if it would.
func (t *trial) checkSources(artifacts []template.Artifact, commit *v1alpha1.SourceCommit) error {
	meter := t.newMeter()
	defer meter.Close()
	err := template.CheckSources(template.Input{
		Marks:   manifest.Marks{Hub: t.members.Hub, Owner: t.owner()},
		Content: &t.bundle.Spec.Content, Ignore: t.bundle.Spec.Drift.Ignore, Artifacts: artifacts, Meter: meter,
	})
	if err == nil || t.ctx.Err() != nil {
		return t.ctx.Err()
	}
	return problemOf(artifact.NewFailure(v1alpha1.ReasonSourceInvalid, commit.Source, commit.Commit, err))
}

func problemOf(failure *artifact.Failure) error {
	return &plan.Problem{Reason: failure.Reason, Message: failure.Message}
}
