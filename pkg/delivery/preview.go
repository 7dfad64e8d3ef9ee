package delivery

import (
	"context"
	"slices"
	"sync"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Preview returns what Sync would do, sorted, and how many objects it would
// leave as they are. It sends only reads and dry runs.
func Preview(ctx context.Context, cluster *member.Cluster, order *Order) (changes []v1alpha1.ObjectPreview, unchanged int32) {
	p := newPass(cluster, order, &Memory{})
	var mu sync.Mutex
	add := func(id manifest.ID, preview v1alpha1.ObjectPreview) {
		mu.Lock()
		defer mu.Unlock()
		if preview.Action == "" {
			unchanged++
			return
		}
		preview.ObjectReference, preview.Message = id.Reference(), Shorten(preview.Message)
		changes = append(changes, preview)
	}

	for wave := range manifest.Waves {
		earlier := len(p.tasks)
		tasks := p.prepare(ctx, wave)
		for _, t := range p.tasks[earlier:] {
			if !t.outcome.ready() {
				add(t.ID, previewOf(t.outcome))
			}
		}
		p.each(tasks, func(t *task) { add(t.ID, p.previewOrdered(ctx, t)) })
	}
	tasks, unknown := p.unwanted(ctx)
	for _, f := range unknown {
		add(f.id, previewOf(f.outcome))
	}
	for _, t := range tasks {
		switch action, result := p.disposal(t, cluster.Lookup(t.ID)); {
		case action != "":
			add(t.ID, v1alpha1.ObjectPreview{Action: action})
		case result.reason == v1alpha1.ReasonAwaitingHandover:
			add(t.ID, v1alpha1.ObjectPreview{Action: v1alpha1.ActionRelease, Message: result.message})
		case result.reason == v1alpha1.ReasonHeld:
			add(t.ID, previewOf(result))
		}
	}
	slices.SortFunc(changes, func(a, b v1alpha1.ObjectPreview) int {
		return manifest.ID(a.ObjectReference).Compare(manifest.ID(b.ObjectReference))
	})
	return changes, unchanged
}

func previewOf(o outcome) v1alpha1.ObjectPreview {
	switch {
	case o.reason == v1alpha1.ReasonWaitingForObject:
		return v1alpha1.ObjectPreview{Action: v1alpha1.ActionCreate, Message: "not tried: " + o.message}
	case o.state == v1alpha1.StateConflict || o.reason == v1alpha1.ReasonHeld:
		return v1alpha1.ObjectPreview{Action: v1alpha1.ActionConflict, Message: o.message}
	}
	return v1alpha1.ObjectPreview{Action: v1alpha1.ActionFail, Message: o.message}
}

func (p *pass) previewOrdered(ctx context.Context, t *task) v1alpha1.ObjectPreview {
	var preview v1alpha1.ObjectPreview
	record := p.cluster.Lookup(t.ID)
	result, err := p.withFreshest(ctx, t, record, record == nil, func(ctx context.Context, t *task, live *member.Object) (result outcome, err error) {
		if live == nil {
			preview, err = p.previewCreate(ctx, t)
			return outcome{}, err
		}
		preview, result, err = p.previewUpdate(ctx, t, live)
		return result, err
	})
	if err != nil {
		result = outcomeOfError(t.ID, err)
	}
	if !result.ready() {
		return previewOf(result)
	}
	return preview
}

func (p *pass) previewCreate(ctx context.Context, t *task) (v1alpha1.ObjectPreview, error) {
	if _, had := p.job(t); had {
		return v1alpha1.ObjectPreview{}, nil
	}
	preview := v1alpha1.ObjectPreview{Action: v1alpha1.ActionCreate}
	_, err := t.TryApply(ctx, t.want.Body)
	if member.IsNamespaceMissing(err) {
		preview.Message, err = "not tried: its namespace is to be created first", nil
	}
	return preview, err
}

// previewUpdate shows fields only of an object that the Bundle has, or could take, a title to.
func (p *pass) previewUpdate(ctx context.Context, t *task, live *member.Object) (v1alpha1.ObjectPreview, outcome, error) {
	title, conflict := p.claimant(t).title(live, p.Peers.Claim)
	switch {
	case title == titleNone:
		return v1alpha1.ObjectPreview{}, conflict, nil
	case live.Held:
		return v1alpha1.ObjectPreview{}, held, nil
	case title == titleOwned && live.Hash == t.want.Hash:
		t.memo.remember(live)
		if err := p.examine(ctx, t, live); err != nil || len(t.memo.examined.drift) == 0 || p.Drift == v1alpha1.DriftReport {
			return v1alpha1.ObjectPreview{}, outcome{}, err
		}
	}
	changes, err := p.changes(ctx, t, live)
	switch {
	case title == titleOwned && p.mayRecreate(t, live, err):
		return v1alpha1.ObjectPreview{Action: v1alpha1.ActionRecreate, Message: describe(t.ID, err)}, outcome{}, t.TryCreate(ctx, t.want.Body)
	case title == titleAdoptableIfIdentical && len(changes) > 0:
		return v1alpha1.ObjectPreview{}, notIdentical(changes), nil
	case title != titleOwned:
		return v1alpha1.ObjectPreview{Action: v1alpha1.ActionAdopt, Fields: changes}, outcome{}, err
	case len(changes) > 0:
		return v1alpha1.ObjectPreview{Action: v1alpha1.ActionChange, Fields: changes}, outcome{}, err
	}
	return v1alpha1.ObjectPreview{}, outcome{}, err
}
