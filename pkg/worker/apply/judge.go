package apply

import (
	"cmp"
	"context"
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/manifest/drift"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/worker/handover"
	"github.com/flotilla-dev/flotilla/pkg/worker/record"
	"github.com/flotilla-dev/flotilla/pkg/worker/verdict"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// orphanRetries is for how many retries an object that is to be released waits for
// its next owner. One that is to be deleted waits for as long as it takes.
const orphanRetries = 5

// judge gets the verdict on an object. It finds the facts that verdict.Decide asks for, with reads and dry runs only.
type judge struct {
	*scope
	roster     *roster
	ledger     *ledger
	examiner   *examiner
	keptFields *keptFields
	obstacles  *obstacles
	policy     verdict.Policy
}

// ruling is a verdict together with the case that it was given on.
type ruling struct {
	verdict.Verdict
	on verdict.Case
	// knownDrift is true if the object had been seen to drift before this verdict.
	knownDrift bool
}

// afterRefusal returns what to do instead, once the member has refused the manifest with an error.
func (r ruling) afterRefusal(err error) verdict.Action {
	if !immutable(err) {
		return verdict.Fail
	}
	r.on.Facts.Immutable = true
	return verdict.Decide(r.on).Action
}

func (s *scope) policy() verdict.Policy {
	return verdict.Policy{
		Hub:              s.cluster.Hub(),
		Owner:            s.Owner,
		Adoption:         s.Adoption,
		Drift:            s.Drift,
		Halted:           s.Halt != "",
		Routine:          s.Routine,
		BorrowsHubRights: s.borrowsHubRights(),
		Orphan:           s.Orphan,
		SkipHandOver:     s.Orphan && s.memory.failures() >= orphanRetries,
		PruneAdopted:     s.PruneAdopted,
		SkipDeleteHooks:  s.SkipDeleteHooks,
	}
}

func caseOf(t *task, live *member.Object, policy verdict.Policy) verdict.Case {
	c := verdict.Case{Manifest: t.want, Known: t.memory.Known, Policy: policy}
	if live != nil {
		c.Live = new(liveOf(live))
	}
	return c
}

func liveOf(o *member.Object) verdict.Live {
	return verdict.Live{
		ID: o.ID, UID: o.UID,
		Hub: o.Hub, Owner: o.Owner, Hash: o.Hash, Applied: o.Applied,
		Adopted: o.Adopted, Held: o.Held, Reverted: o.Reverted, Terminating: o.Terminating,
		Prune: o.Prune, CreatedBy: o.CreatedBy, ReleasedBy: o.ReleasedBy, Controller: o.Controller,
		Hook: o.Hook != "", FleetingHook: o.Hook != "" && o.Fleeting,
		DeleteHook: record.IsDeleteHook(o.Hook), Running: o.Running,
		HelmRelease: o.HelmRelease, ChartVersion: o.ChartVersion,
	}
}

// listed returns the ruling on an assigned object, or on a hook that is due.
func (j *judge) listed(ctx context.Context, t *task, live *member.Object) (ruling, error) {
	r := ruling{on: caseOf(t, live, j.policy)}
	facts := &r.on.Facts
	facts.HasRun = j.ledger.hasRun(t)
	if t.want.Hook() != nil {
		_, facts.HookFailed = j.ledger.hookFailure(t)
		facts.AlsoListed = manifestOf(j.Objects, t.ID) != nil
	}
	findChanges := j.changes
	if t.want.SharedCRD() {
		facts.RollsBack = j.Record.Get().Charts[t.want.Origin.Chart].Event == record.Rollback
		findChanges = j.changesToShared
	}
	if live == nil {
		t.memory.foreign = false
	}
	for {
		r.Verdict = j.decide(t, &r.on)
		switch r.Action {
		case verdict.AskDrift:
			r.knownDrift = len(t.memory.examined.drift) > 0
			if err := j.examiner.examine(ctx, t, live); err != nil {
				return ruling{}, err
			}
			facts.Drift = kindOfDrift(t.memory.examined.drift)
		case verdict.AskChanges:
			changes, err := findChanges(ctx, t, live)
			if err != nil {
				return ruling{}, err
			}
			facts.Changes = &changes
		case verdict.AskLeftByHelm:
			content, err := j.contentOf(ctx, t, live)
			if err != nil {
				return ruling{}, err
			}
			facts.LeftByHelm = new(manifest.Text(content, "metadata", "annotations", manifest.HelmHook) != "")
		default:
			return r, nil
		}
	}
}

// dropped returns the verdict on an object that the Bundle no longer lists. That takes no request.
func (j *judge) dropped(t *task, live *member.Object) verdict.Verdict {
	c := caseOf(t, live, j.policy)
	if live != nil {
		c.Facts.Twin = j.roster.hasTwin(live)
		c.Facts.ReleaseStays = j.hasRelease(cmp.Or(live.HelmRelease, t.memory.HelmRelease))
		c.Facts.OfAdoptedRelease = t.helmRelease != "" &&
			live.InHelmRelease(j.Record.Get().Charts[t.helmRelease].Namespace, t.helmRelease)
	}
	return j.decide(t, &c)
}

// decide asks about a hand-over if the verdict depends on one, and remembers whose the object has turned out to be.
func (j *judge) decide(t *task, c *verdict.Case) verdict.Verdict {
	v := verdict.Decide(*c)
	if v.Action == verdict.AskHandOver {
		question := handover.Case{Object: t.ID, Owner: v.Holder, Asker: j.Owner, DecidedAt: j.DecidedAt}
		c.Facts.HandOver = new(j.HandOver(question))
		v = verdict.Decide(*c)
	}
	switch v.Standing {
	case verdict.Ours:
		t.memory.noteOurs(v.Known)
	case verdict.Foreign:
		t.memory.noteForeign()
	}
	return v
}

var markPaths = map[string]bool{
	manifest.Pointer{"metadata", "labels", v1alpha1.LabelHub}.String():             true,
	manifest.Pointer{"metadata", "annotations", v1alpha1.AnnotationOwner}.String(): true,
	manifest.Pointer{"metadata", "annotations", v1alpha1.AnnotationHash}.String():  true,
}

func kindOfDrift(differences []drift.Difference) verdict.Drift {
	if len(differences) == 0 {
		return verdict.NoDrift
	}
	for _, difference := range differences {
		if !markPaths[difference.Path] {
			return verdict.ContentDrifted
		}
	}
	return verdict.MarksDrifted
}

// changes returns what applying the manifest would do to the object.
func (j *judge) changes(ctx context.Context, t *task, live *member.Object) ([]v1alpha1.FieldChange, error) {
	whole, err := t.withBody(ctx, live)
	if err != nil {
		return nil, err
	}
	if err := j.keptFields.find(ctx, t, whole); err != nil {
		return nil, err
	}
	body, err := j.request(t, whole, false)
	if err != nil {
		return nil, err
	}
	tried, refusal := t.TryApply(ctx, body)
	if refusal != nil {
		cleared, err := j.obstacles.findClearing(ctx, t, whole, body, refusal)
		if err != nil {
			return nil, err
		}
		tried = cleared.tried
	}
	meter := j.newMeter()
	defer meter.Close()
	before, err := decode(meter, t, whole)
	if err != nil {
		return nil, err
	}
	after, err := decode(meter, t, tried)
	if err != nil {
		return nil, err
	}
	confidential := slices.Concat(t.want.Confidential(), manifest.ParseFields(live.Confidential))
	// An object that Helm was told to keep says so already, and Flotilla's own annotation for that changes nothing.
	saysSoAlready := func(change v1alpha1.FieldChange) bool {
		return change.Path == prunePath && change.To == `"false"` && live.Prune == "false"
	}
	return slices.DeleteFunc(drift.Changes(before, after, confidential), saysSoAlready), nil
}

var prunePath = manifest.Pointer{"metadata", "annotations", v1alpha1.AnnotationPrune}.String()
