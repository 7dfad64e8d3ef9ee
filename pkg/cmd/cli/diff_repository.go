package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/masking"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// repositoryPlan is the plan for one ref of a repository, as it grows.
type repositoryPlan struct {
	*diffVerb
	stored  map[hub.Ref]*v1alpha1.Bundle
	entries map[hub.Ref]view.Planned
	// followed are the Bundles that another one of the plan writes or deletes.
	followed map[hub.Ref]bool
}

// runRepository previews every Bundle that reads a repository, and then those that these define, as at a ref.
func (v *diffVerb) runRepository(ctx context.Context) error {
	if v.gitFlags.ref == "" {
		return usageError(v.cmd, errors.New("--repository needs --ref, such as refs/pull/7/merge"))
	}
	if flag := v.editFlagBeside("ref", "selector"); flag != "" {
		return usageError(v.cmd, fmt.Errorf("--%s does not go with --repository", flag))
	}
	all, err := v.findAll(ctx)
	if err != nil {
		return err
	}
	p := &repositoryPlan{
		diffVerb: v,
		stored:   map[hub.Ref]*v1alpha1.Bundle{},
		entries:  map[hub.Ref]view.Planned{},
		followed: map[hub.Ref]bool{},
	}
	for _, b := range all {
		p.stored[hub.RefTo(b)] = b
	}
	readers, err := readersOf(all, v.repository)
	if err == nil && v.cmd.Flags().Changed("selector") {
		readers, err = withLabels(readers, v.selector)
	}
	if err != nil {
		return err
	}
	round := planEach(readers, func(b *v1alpha1.Bundle) view.Planned { return p.planStored(ctx, b) })
	for len(round) > 0 {
		for _, entry := range round {
			p.entries[entry.Ref] = entry
		}
		round, err = p.follow(ctx, round)
		if err != nil {
			return err
		}
	}
	plan := slices.SortedFunc(maps.Values(p.entries), func(a, b view.Planned) int {
		return manifest.Owner(a.Ref).Compare(manifest.Owner(b.Ref))
	})
	return v.showPlan(plan)
}

// atRef returns what posts a request, with the repository read at the ref.
func (p *repositoryPlan) atRef(request *v1alpha1.Bundle) previewFunc {
	metav1.SetMetaDataAnnotation(&request.ObjectMeta, v1alpha1.AnnotationPreviewRepository, p.repository)
	metav1.SetMetaDataAnnotation(&request.ObjectMeta, v1alpha1.AnnotationPreviewRef, p.gitFlags.ref)
	return p.previewsOf(request)
}

func (p *repositoryPlan) planStored(ctx context.Context, b *v1alpha1.Bundle) view.Planned {
	return planned(ctx, hub.RefTo(b), p.atRef(hub.ReviewRequest(b, b.Status.Revision)))
}

// follow previews the Bundles that those of a round would write or delete in the host.
func (p *repositoryPlan) follow(ctx context.Context, round []view.Planned) ([]view.Planned, error) {
	var written, deleted []*v1alpha1.Bundle
	isFirst := func(b *v1alpha1.Bundle) bool {
		first := !p.followed[hub.RefTo(b)]
		p.followed[hub.RefTo(b)] = true
		return first
	}
	for _, entry := range round {
		if entry.Preview == nil {
			continue
		}
		for _, raw := range entry.Preview.Bundles {
			b := &v1alpha1.Bundle{}
			if err := json.Unmarshal(raw.Raw, b); err != nil {
				return nil, fmt.Errorf("reading a Bundle that %s defines: %w", entry.Ref, err)
			}
			if isFirst(b) {
				written = append(written, b)
			}
		}
		// The manifests are no part of the plan, and may hold secrets.
		entry.Preview.Bundles = nil
	}
	eachChange(round, func(by hub.Ref, _ string, change *v1alpha1.ObjectPreview) {
		b := p.stored[hub.Ref{Namespace: change.Namespace, Name: change.Name}]
		kind := manifest.ID(change.ObjectReference).GroupKind()
		isPruned := change.Action == v1alpha1.ActionPrune && manifest.IsBundle(kind)
		isTheirs := b != nil && b.Annotations[v1alpha1.AnnotationOwner] == manifest.Owner(by).String()
		if isPruned && isTheirs && isFirst(b) {
			deleted = append(deleted, b)
		}
	})
	return slices.Concat(
		planEach(written, func(b *v1alpha1.Bundle) view.Planned { return p.planDefined(ctx, b) }),
		planEach(deleted, func(b *v1alpha1.Bundle) view.Planned { return p.planDeleted(ctx, b) }),
	), nil
}

// planDefined previews a Bundle as the ref defines it. A caller who may not write it gets what the stored one comes to.
func (p *repositoryPlan) planDefined(ctx context.Context, b *v1alpha1.Bundle) view.Planned {
	ref := hub.RefTo(b)
	var entry view.Planned
	isMasked := masking.Holds(&b.Spec.Content)
	if !isMasked {
		entry = planned(ctx, ref, p.atRef(hub.EditRequest(b)))
	}
	switch {
	case isMasked || apierrors.IsForbidden(entry.Failure):
		entry = p.entries[ref]
		entry.Notes = append(entry.Notes,
			"this leaves out the change to its definition, because previewing that takes the rights to write it")
	case hub.IsMissing(entry.Failure) && p.stored[ref] == nil:
		entry = view.Planned{Notes: []string{"it cannot be previewed until the host has its namespace"}}
	}
	entry.Ref = ref
	if p.stored[ref] == nil {
		entry.Fate = view.FateNew
	}
	return entry
}

func (p *repositoryPlan) planDeleted(ctx context.Context, b *v1alpha1.Bundle) view.Planned {
	request := hub.ReviewRequest(b, b.Status.Revision)
	request.Annotations[v1alpha1.AnnotationPreviewDeletion] = "true"
	entry := planned(ctx, hub.RefTo(b), p.previewsOf(request))
	entry.Fate = view.FateDeleted
	return entry
}
