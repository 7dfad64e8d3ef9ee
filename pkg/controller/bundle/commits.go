package bundle

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/artifact/sources"
	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// This file does for a commit what validation and admission do for an edit.

// refusal remembers that what some commits yield is not valid, so that it is not checked in every decision.
type refusal struct {
	// of stands for the generation of the spec and for all that was built.
	of      string
	problem *plan.Problem
}

// admitStep checks the revision that a step would make, and stores its artifacts. It returns a problem if the step
// must not be taken, and an error if that could not be found out.
func (c *Controller) admitStep(
	ctx context.Context, s *snapshot, step artifact.Step, found []sources.Found,
) (*plan.Problem, error) {
	owner := plan.OwnerOf(s.bundle)
	builds := map[string]sources.Built{}
	subject := fmt.Sprint(s.bundle.Generation)
	for _, f := range found {
		subject += " " + f.Commit.Commit
		for _, built := range f.Builds {
			builds[built.Blob.Digest] = built
		}
	}
	artifacts, _, _ := artifact.FromSources(step.Status.SourcePins, step.Status.Revision, &s.bundle.Spec.Content)
	subject += artifact.Yield(artifacts)
	if s.refused.of == subject {
		return s.refused.problem, nil
	}
	var problem *plan.Problem
	var err error
	if len(step.Taken) > 0 {
		problem, err = c.checkBuilt(ctx, s, artifacts, builds)
	}
	if problem != nil && problem.Reason == v1alpha1.ReasonSourceInvalid {
		s.refused = refusal{of: subject, problem: problem}
	}
	if problem != nil || err != nil {
		return problem, err
	}

	had := artifact.PinnedBlobs(&s.bundle.Status)
	var growth int64
	for _, blob := range artifact.PinnedBlobs(&step.Status) {
		if !slices.Contains(had, blob) {
			growth += blob.Bytes
		}
	}
	// A commit that needs no more room passes even in a full namespace, because it may be the revert.
	noRoom := c.admitArtifact(owner, growth)
	if growth > 0 && noRoom != nil {
		c.decisions.AddAfter(owner, roomRecheck)
		return &plan.Problem{Reason: v1alpha1.ReasonLimitExceeded, Message: noRoom.Error()}, nil
	}
	for _, i := range step.Taken {
		for _, built := range found[i].Builds {
			if slices.Contains(had, built.Blob) {
				continue
			}
			if err := c.resolver.Store(ctx, built.Data); err != nil {
				return nil, err
			}
		}
		c.announceCommit(s.bundle, step.Status.Revision, found[i])
	}
	return nil, nil
}

// checkBuilt holds the folders and files of values of a revision to the rules for listed objects.
func (c *Controller) checkBuilt(
	ctx context.Context, s *snapshot, artifacts []v1alpha1.Artifact, builds map[string]sources.Built,
) (*plan.Problem, error) {
	owner := plan.OwnerOf(s.bundle)
	in := template.Input{
		Marks: manifest.Marks{Hub: c.HubName, Owner: owner}, Content: &s.bundle.Spec.Content,
		Ignore: s.bundle.Spec.Drift.Ignore,
	}
	for _, a := range artifacts {
		built, isAtHand := builds[a.Digest]
		if isAtHand && a.Kind != v1alpha1.ArtifactChart {
			placed := template.Artifact{Artifact: a, Data: built.Data, Places: built.Places()}
			in.Artifacts = append(in.Artifacts, placed)
			continue
		}
		opened, err := c.resolver.OpenBuilt(ctx, owner, a)
		if problem, isProblem := errors.AsType[*plan.Problem](err); isProblem {
			return problem, nil
		}
		if err != nil {
			return nil, err
		}
		in.Artifacts = append(in.Artifacts, opened)
	}
	in.Meter = budget.NewMeter(ctx, c.limits.turns, owner.Namespace)
	defer in.Meter.Close()
	fault := template.CheckSources(in)
	if fault == nil || ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return &plan.Problem{Reason: v1alpha1.ReasonSourceInvalid, Message: fault.Error()}, nil
}

// announceCommit tells in Events which files the builds of a commit have left out.
func (c *Controller) announceCommit(bundle *v1alpha1.Bundle, revision int64, found sources.Found) {
	var warnings []string
	for _, built := range found.Builds {
		warnings = append(warnings, built.Warnings...)
	}
	for _, warning := range warnings[:min(len(warnings), maxEvents)] {
		text := fmt.Sprintf("revision %d, source %s at %s: %s",
			revision, found.Commit.Source, artifact.Abbreviate(found.Commit.Commit), warning)
		c.record(bundle, assignment.Event{Reason: "FileSkipped", Message: text})
	}
}
