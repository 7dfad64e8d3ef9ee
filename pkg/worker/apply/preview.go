package apply

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/manifest/drift"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/pkg/worker/prepare"
	"github.com/flotilla-dev/flotilla/pkg/worker/record"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Preview returns what Sync would do, sorted, and how many objects it would
// leave as they are. It sends only reads and dry runs.
func Preview(ctx context.Context, cluster *member.Cluster, in Input) (changes []v1alpha1.ObjectPreview, unchanged int32) {
	s := newSyncer(cluster, in, &Memory{})
	var mu sync.Mutex
	add := func(id manifest.ID, preview v1alpha1.ObjectPreview) {
		mu.Lock()
		defer mu.Unlock()
		if preview.Action == "" {
			unchanged++
			return
		}
		if t := s.wanted[id]; t != nil && t.want.Confidential().Overlap("/metadata/name") {
			preview.Message, id.Name = strings.ReplaceAll(preview.Message, id.Name, drift.Hidden), drift.Hidden
		}
		preview.ObjectReference, preview.Message = id.Reference(), message.Shorten(preview.Message)
		changes = append(changes, preview)
	}

	for _, at := range s.steps() {
		earlier := len(s.tasks)
		tasks := s.prepare(ctx, at.objects)
		for _, t := range s.tasks[earlier:] {
			if !t.outcome.ok() {
				add(t.ID, previewOf(t.outcome))
			}
		}
		s.each(tasks, func(t *task) {
			if preview := s.previewAssigned(ctx, t); !t.mayHaveHolder() {
				add(t.ID, preview)
			}
		})
	}
	tasks, unknown := s.unwanted(ctx)
	for _, t := range s.tasks {
		if holder := s.holderFor(ctx, t, tasks); holder != nil {
			add(t.ID, v1alpha1.ObjectPreview{Action: v1alpha1.ActionCreate, Message: "not tried: " + holder.ID.String() + " is to go first"})
		} else if t.mayHaveHolder() {
			add(t.ID, previewOf(s.outcomeOfWrite(ctx, t, t.refusal)))
		}
	}
	for id, preview := range s.previewHooks(ctx, tasks) {
		add(id, preview)
	}
	var whyHeld string
	if s.limitsPrunes() && len(s.checkPrunes(tasks)) > 0 && s.hold != nil {
		whyHeld = "held until approved, as " + s.whyHeld()
	}
	for _, f := range unknown {
		add(f.id, previewOf(f.outcome))
	}
	for _, t := range tasks {
		switch action, result := s.disposal(t, cluster.Lookup(t.ID)); {
		case action == v1alpha1.ActionPrune:
			add(t.ID, v1alpha1.ObjectPreview{Action: action, Message: whyHeld})
		case action != "":
			add(t.ID, v1alpha1.ObjectPreview{Action: action})
		case result.reason == v1alpha1.ReasonAwaitingHandover:
			add(t.ID, v1alpha1.ObjectPreview{Action: v1alpha1.ActionRelease, Message: result.message})
		case result.reason == v1alpha1.ReasonHeld || result.reason == v1alpha1.ReasonRequestFailed:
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

func (s *syncer) previewAssigned(ctx context.Context, t *task) v1alpha1.ObjectPreview {
	var preview v1alpha1.ObjectPreview
	cached := s.cluster.Lookup(t.ID)
	result, err := s.withFreshest(ctx, t, cached, cached == nil, func(ctx context.Context, t *task, live *member.Object) (result outcome, err error) {
		if refusal, err := s.checkTenancy(ctx, t, live); err != nil || !refusal.ok() {
			return refusal, err
		}
		if live == nil {
			preview, err = s.previewCreate(ctx, t)
			return outcome{}, err
		}
		preview, result, err = s.previewUpdate(ctx, t, live)
		return result, err
	})
	if err != nil {
		result, t.refusal = s.outcomeOfWrite(ctx, t, err), err
	}
	if !result.ok() {
		return previewOf(result)
	}
	if preview.Action != "" {
		preview.Message = cmp.Or(preview.Message, t.want.Warning)
	}
	return preview
}

func (s *syncer) previewCreate(ctx context.Context, t *task) (v1alpha1.ObjectPreview, error) {
	if _, had := s.job(t); had || s.hasRun(t) {
		return v1alpha1.ObjectPreview{}, nil
	}
	preview := v1alpha1.ObjectPreview{Action: v1alpha1.ActionCreate}
	_, err := t.TryApply(ctx, t.want.Body)
	if member.IsNamespaceMissing(err) {
		preview.Message, err = "not tried: its namespace is to be created first", nil
	}
	// An admission plugin refuses a Pod whose ServiceAccount or PriorityClass is not there yet.
	for _, first := range s.Objects {
		if apierrors.IsForbidden(err) && first != t.want && manifest.TierOf(first.ID.GroupKind()) == manifest.TierSupport &&
			strings.Contains(strings.ToLower(err.Error()), strings.ToLower(first.ID.Kind)) && strings.Contains(err.Error(), first.ID.Name) && s.cluster.Lookup(first.ID) == nil {
			preview.Message, err = "not tried: "+first.ID.String()+" is to be created first", nil
		}
	}
	return preview, err
}

// previewUpdate shows fields only of an object that the Bundle has, or could take.
func (s *syncer) previewUpdate(ctx context.Context, t *task, live *member.Object) (v1alpha1.ObjectPreview, outcome, error) {
	ownership, conflict := s.claimant(t).ownership(live, s.askHandOver)
	switch {
	case ownership == ownershipConflict:
		return v1alpha1.ObjectPreview{}, conflict, nil
	case live.Held:
		return v1alpha1.ObjectPreview{}, held, nil
	case ownership == ownershipOurs && live.Hash != t.want.Hash && t.want.Once:
		return s.previewReplacement(ctx, t)
	case ownership == ownershipOurs && live.Hash == t.want.Hash:
		t.memory.remember(live)
		if err := s.examine(ctx, t, live); err != nil || len(t.memory.examined.drift) == 0 || s.Drift == v1alpha1.DriftReport {
			return s.previewUndeclared(ctx, t, live), outcome{}, err
		}
	}
	changes, err := s.changes(ctx, t, live)
	switch {
	case ownership == ownershipOurs && s.mayRecreate(t, live, err):
		return v1alpha1.ObjectPreview{Action: v1alpha1.ActionRecreate, Message: describeImmutable(t.ID, err)}, outcome{}, t.TryCreate(ctx, t.want.Body)
	case ownership != ownershipAdoptableIfIdentical && mayReplaceJob(t, live, err):
		return s.previewReplacement(ctx, t)
	case ownership == ownershipAdoptableIfIdentical && len(changes) > 0:
		return v1alpha1.ObjectPreview{}, notIdentical(changes), nil
	case ownership != ownershipOurs:
		return v1alpha1.ObjectPreview{Action: v1alpha1.ActionAdopt, Fields: changes, Message: s.describeUndeclared(ctx, t, live)}, outcome{}, err
	case len(changes) > 0:
		return v1alpha1.ObjectPreview{Action: v1alpha1.ActionChange, Fields: changes, Message: s.previewUndeclared(ctx, t, live).Message}, outcome{}, err
	}
	return v1alpha1.ObjectPreview{}, outcome{}, err
}

// previewReplacement is the preview of replaceJob.
func (s *syncer) previewReplacement(ctx context.Context, t *task) (v1alpha1.ObjectPreview, outcome, error) {
	if s.hasRun(t) {
		return v1alpha1.ObjectPreview{Action: v1alpha1.ActionPrune, Message: "its new manifest has run already"}, outcome{}, nil
	}
	return v1alpha1.ObjectPreview{Action: v1alpha1.ActionRecreate, Message: "to run its new manifest"}, outcome{}, t.TryCreate(ctx, t.want.Body)
}

// previewUndeclared has no action unless undeclared fields would be removed.
func (s *syncer) previewUndeclared(ctx context.Context, t *task, live *member.Object) (preview v1alpha1.ObjectPreview) {
	if s.Undeclared != nil && s.Undeclared.Mode == v1alpha1.UndeclaredRemove {
		if preview.Message = s.describeUndeclared(ctx, t, cmp.Or(t.latest, live)); preview.Message != "" {
			preview.Action = v1alpha1.ActionChange
		}
	}
	return preview
}

// previewHooks returns the hooks that would run, each with its events. They are not tried.
func (s *syncer) previewHooks(ctx context.Context, dropped []*task) map[manifest.ID]v1alpha1.ObjectPreview {
	previews := map[manifest.ID]v1alpha1.ObjectPreview{}
	add := func(chart string, hooks []*manifest.Object, state record.Chart) {
		for ; state.Stage != record.Done; state = state.Next() {
			due := prepare.HooksAt(hooks, state)
			for _, hook := range due[min(state.Passed, len(due)):] {
				text := cmp.Or(previews[hook.ID].Message, "a hook of chart "+chart) + ", " + state.HookEvent()
				previews[hook.ID] = v1alpha1.ObjectPreview{Action: v1alpha1.ActionCreate, Message: text}
			}
		}
	}
	for _, c := range s.Charts {
		add(c.Name, c.Hooks, s.Record.Get().Charts[c.Name])
	}
	for _, name := range s.leavingCharts() {
		state := s.Record.Get().Charts[name]
		if state.Event != record.Delete {
			state.DeleteHooks, _ = s.deleteHooksOf(ctx, state, dropped)
			state = state.Begin(record.Delete)
		}
		add(name, state.HookObjects(), state)
	}
	return previews
}
