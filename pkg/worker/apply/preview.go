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
	"github.com/flotilla-dev/flotilla/pkg/worker/verdict"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Preview returns what Sync would do, sorted, and how many objects it would
// leave as they are. It sends only reads and dry runs.
func Preview(
	ctx context.Context, cluster *member.Cluster, in Input,
) (changes []v1alpha1.ObjectPreview, unchanged int32) {
	parts := newParts(cluster, in, &Memory{})
	// A preview shows what would be written once that is allowed.
	parts.judge.policy.Halted = false
	p := &previewer{
		scope: &parts.scope, roster: &parts.roster, ledger: &parts.ledger, waves: &parts.waves,
		tenants: &parts.tenants, judge: &parts.judge, managers: &parts.managers,
		holders: &parts.holders, limit: &parts.pruneLimit, uninstaller: &parts.uninstaller,
	}
	for _, step := range stepsOf(&in.Rendering) {
		p.addStep(ctx, step)
	}
	dropped, unknown := parts.inventory.dropped(ctx)
	p.addRefused(ctx, dropped)
	p.addHooks(ctx, dropped)
	for _, f := range unknown {
		p.add(f.id, previewOf(f.outcome))
	}
	p.addDropped(dropped)
	slices.SortFunc(p.changes, func(a, b v1alpha1.ObjectPreview) int {
		return manifest.ID(a.ObjectReference).Compare(manifest.ID(b.ObjectReference))
	})
	return p.changes, p.unchanged
}

// previewer reports the verdicts that a sync would carry out.
type previewer struct {
	*scope
	roster      *roster
	ledger      *ledger
	waves       *waves
	tenants     *tenantGuard
	judge       *judge
	managers    *managers
	holders     *holders
	limit       *pruneLimit
	uninstaller *uninstaller

	adding    sync.Mutex
	changes   []v1alpha1.ObjectPreview
	unchanged int32
}

// add takes the preview of one object, which has no action if the object would stay as it is.
func (p *previewer) add(id manifest.ID, preview v1alpha1.ObjectPreview) {
	p.adding.Lock()
	defer p.adding.Unlock()
	if preview.Action == "" {
		p.unchanged++
		return
	}
	t := p.roster.wanted[id]
	if t != nil && t.want.Confidential().Overlap("/metadata/name") {
		preview.Message = strings.ReplaceAll(preview.Message, id.Name, drift.Hidden)
		id.Name = drift.Hidden
	}
	preview.ObjectReference = id.Reference()
	preview.Message = message.Shorten(preview.Message)
	p.changes = append(p.changes, preview)
}

// previewOf returns the preview of an object that would not be written.
func previewOf(o outcome) v1alpha1.ObjectPreview {
	switch {
	case o.reason == v1alpha1.ReasonWaitingForObject || o.reason == v1alpha1.ReasonTerminating:
		return createdLater(o.message)
	case o.state == v1alpha1.StateConflict || o.reason == v1alpha1.ReasonHeld:
		return v1alpha1.ObjectPreview{Action: v1alpha1.ActionConflict, Message: o.message}
	}
	return v1alpha1.ObjectPreview{Action: v1alpha1.ActionFail, Message: o.message}
}

// createdLater returns the preview of an object that cannot be tried in a dry run yet.
func createdLater(why string) v1alpha1.ObjectPreview {
	return v1alpha1.ObjectPreview{Action: v1alpha1.ActionCreate, Message: "not tried: " + why}
}

// addStep adds the objects of a step, but for those that addRefused sees to.
func (p *previewer) addStep(ctx context.Context, at step) {
	earlier := len(p.roster.tasks)
	tasks := p.waves.admit(ctx, at.objects)
	for _, t := range p.roster.tasks[earlier:] {
		if !t.outcome.ok() {
			p.add(t.ID, previewOf(t.outcome))
		}
	}
	p.each(tasks, func(t *task) {
		preview := p.previewListed(ctx, t)
		if !t.mayHaveHolder() {
			p.add(t.ID, preview)
		}
	})
}

// addRefused adds the objects that may have been refused only because a dropped one has their port, address or host.
func (p *previewer) addRefused(ctx context.Context, dropped []*task) {
	for _, t := range filter(p.roster.tasks, (*task).mayHaveHolder) {
		if holder := p.holders.find(ctx, t, dropped); holder != nil {
			p.add(t.ID, createdLater(holder.ID.String()+" is to go first"))
		} else {
			p.add(t.ID, previewOf(p.outcomeOfWrite(ctx, t, t.refusal)))
		}
	}
}

func (p *previewer) addDropped(dropped []*task) {
	var whyHeld string
	if len(p.limit.check(dropped)) > 0 && p.limit.hold != nil {
		whyHeld = "held until approved, as " + p.limit.whyHeld()
	}
	for _, t := range dropped {
		v := p.judge.dropped(t, p.lookup(t))
		switch {
		case v.Action == verdict.Prune:
			p.add(t.ID, v1alpha1.ObjectPreview{Action: v1alpha1.ActionPrune, Message: whyHeld})
		case v.Reason == v1alpha1.ReasonWaitingForHook:
			p.add(t.ID, v1alpha1.ObjectPreview{Action: v1alpha1.ActionPrune, Message: v.Message})
		case v.Action == verdict.Release || v.Reason == v1alpha1.ReasonAwaitingHandover:
			p.add(t.ID, v1alpha1.ObjectPreview{Action: v1alpha1.ActionRelease, Message: v.Message})
		case v.Action == verdict.Hold || v.Reason == v1alpha1.ReasonRequestFailed:
			p.add(t.ID, previewOf(outcomeOfDropped(v)))
		}
	}
}

// addHooks adds the hooks that would run, each with its events. They are not tried.
func (p *previewer) addHooks(ctx context.Context, dropped []*task) {
	stored := p.Record.Get()
	messages := map[manifest.ID]string{}
	note := func(chart string, hooks []*manifest.Object, state record.Chart) {
		for ; state.Stage != record.Done; state = state.Next() {
			due := prepare.HooksAt(hooks, state)
			passed := min(stored.Ledger.HooksPassed(chart, state), len(due))
			for _, hook := range due[passed:] {
				messages[hook.ID] = cmp.Or(messages[hook.ID], "a hook of chart "+chart) + ", " + state.HookEvent()
			}
		}
	}
	for _, chart := range p.Charts {
		note(chart.Name, chart.Hooks, stored.Charts[chart.Name])
	}
	for _, name := range p.uninstaller.leavingCharts() {
		state := stored.Charts[name]
		if state.Event != record.Delete {
			state.DeleteHooks, _ = p.uninstaller.deleteHooksOf(ctx, state, dropped)
			state = state.Begin(record.Delete)
		}
		note(name, state.HookObjects(), state)
	}
	for id, text := range messages {
		p.add(id, v1alpha1.ObjectPreview{Action: v1alpha1.ActionCreate, Message: text})
	}
}

func (p *previewer) previewListed(ctx context.Context, t *task) v1alpha1.ObjectPreview {
	var preview v1alpha1.ObjectPreview
	try := func(ctx context.Context, t *task, live *member.Object) (outcome, error) {
		refusal, err := p.tenants.check(ctx, t, live)
		if err != nil || !refusal.ok() {
			return refusal, err
		}
		r, err := p.judge.listed(ctx, t, live)
		if err != nil {
			return outcome{}, err
		}
		preview, err = p.describe(ctx, t, live, r)
		return outcomeOfListed(r.Verdict), err
	}
	cached := p.cluster.Lookup(t.ID)
	result, err := p.withFreshest(ctx, t, cached, cached == nil, try)
	if err != nil {
		result = p.outcomeOfWrite(ctx, t, err)
		t.refusal = err
	}
	if !result.ok() {
		return previewOf(result)
	}
	if preview.Action != "" {
		preview.Message = cmp.Or(preview.Message, t.want.Warning)
	}
	return preview
}

// describe tries in a dry run what a verdict would write.
// So it shows fields only of an object that the Bundle has, or could take.
func (p *previewer) describe(
	ctx context.Context, t *task, live *member.Object, r ruling,
) (v1alpha1.ObjectPreview, error) {
	switch r.Action {
	case verdict.Create, verdict.Restore:
		return p.describeCreation(ctx, t)
	case verdict.Update, verdict.Repair, verdict.Adopt, verdict.TakeOver:
		return p.describeOverwrite(ctx, t, live, r)
	case verdict.ReplaceJob:
		return p.describeReplacement(ctx, t)
	case verdict.Inherit:
		return v1alpha1.ObjectPreview{Action: v1alpha1.ActionAdopt, Message: r.Message}, nil
	case verdict.Leave, verdict.ReportDrift, verdict.RestoreMarks:
		if text := p.describeRemovedFields(ctx, t, live); text != "" {
			return v1alpha1.ObjectPreview{Action: v1alpha1.ActionChange, Message: text}, nil
		}
	}
	return v1alpha1.ObjectPreview{}, nil
}

func (p *previewer) describeCreation(ctx context.Context, t *task) (v1alpha1.ObjectPreview, error) {
	_, err := t.TryApply(ctx, t.want.Body)
	if member.IsNamespaceMissing(err) {
		return createdLater("its namespace is to be created first"), nil
	}
	if apierrors.IsForbidden(err) {
		if first := p.missingSupport(t, err.Error()); first != nil {
			return createdLater(first.ID.String() + " is to be created first"), nil
		}
	}
	return v1alpha1.ObjectPreview{Action: v1alpha1.ActionCreate}, err
}

// missingSupport returns an object that the Bundle has yet to create and that a refusal names, or nil.
// An admission plugin refuses a Pod whose ServiceAccount or PriorityClass is not there yet.
func (p *previewer) missingSupport(t *task, refusal string) *manifest.Object {
	for _, other := range p.Objects {
		if other == t.want || manifest.TierOf(other.ID.GroupKind()) != manifest.TierSupport {
			continue
		}
		namesKind := strings.Contains(strings.ToLower(refusal), strings.ToLower(other.ID.Kind))
		if namesKind && strings.Contains(refusal, other.ID.Name) && p.cluster.Lookup(other.ID) == nil {
			return other
		}
	}
	return nil
}

func (p *previewer) describeOverwrite(
	ctx context.Context, t *task, live *member.Object, r ruling,
) (v1alpha1.ObjectPreview, error) {
	var changes []v1alpha1.FieldChange
	var err error
	// If the verdict needed the dry run, that has found no change.
	if r.on.Facts.Changes == nil {
		changes, err = p.judge.changes(ctx, t, live)
	}
	switch r.afterRefusal(err) {
	case verdict.Recreate:
		preview := v1alpha1.ObjectPreview{Action: v1alpha1.ActionRecreate, Message: describeImmutable(t.ID, err)}
		return preview, t.TryCreate(ctx, t.want.Body)
	case verdict.ReplaceJob:
		return p.describeReplacement(ctx, t)
	}
	switch {
	case err != nil:
		return v1alpha1.ObjectPreview{}, err
	case r.Standing == verdict.Foreign:
		text := p.managers.describeUndeclared(ctx, t, live)
		return v1alpha1.ObjectPreview{Action: v1alpha1.ActionAdopt, Fields: changes, Message: text}, nil
	case len(changes) > 0:
		text := p.describeRemovedFields(ctx, t, live)
		return v1alpha1.ObjectPreview{Action: v1alpha1.ActionChange, Fields: changes, Message: text}, nil
	}
	return v1alpha1.ObjectPreview{}, nil
}

func (p *previewer) describeReplacement(ctx context.Context, t *task) (v1alpha1.ObjectPreview, error) {
	if p.ledger.hasRun(t) {
		return v1alpha1.ObjectPreview{Action: v1alpha1.ActionPrune, Message: "its new manifest has run already"}, nil
	}
	preview := v1alpha1.ObjectPreview{Action: v1alpha1.ActionRecreate, Message: "to run its new manifest"}
	return preview, t.TryCreate(ctx, t.want.Body)
}

// describeRemovedFields returns "" unless undeclared fields would be removed.
func (p *previewer) describeRemovedFields(ctx context.Context, t *task, live *member.Object) string {
	if !p.managers.removesUndeclared() {
		return ""
	}
	return p.managers.describeUndeclared(ctx, t, cmp.Or(t.latest, live))
}
