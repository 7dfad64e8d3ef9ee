package verdict

import (
	"cmp"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/worker/handover"
	"github.com/flotilla-dev/flotilla/pkg/worker/tenancy"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// FinalizingMessage is what status says of a pruned object that has yet to go.
const FinalizingMessage = "deleted, and waiting for its finalizers in the member"

// decideDropped decides on an object that the Bundle no longer lists.
func decideDropped(c Case) Verdict {
	if c.Facts.OfAdoptedRelease {
		return decideLeftByHelm(c)
	}
	// A remembered UID alone does not justify deleting an object that has no mark left,
	// because another Bundle may have taken it over and released it since.
	if c.Live == nil || c.Live.hasNoMark() {
		return do(Skip)
	}
	if !c.owned() || c.Facts.Twin {
		return do(Skip)
	}
	known := c.Known.With(c.Live)
	return decideRemoval(c, known).onOurs(known)
}

// decideLeftByHelm deletes what an upgrade by Helm would. What is to stay has no marks, and so needs no release.
func decideLeftByHelm(c Case) Verdict {
	live := c.Live
	if !live.hasNoMark() || live.ReleasedBy != "" || live.Controller != "" {
		return do(Skip)
	}
	c.Facts.ReleaseStays = true
	if v := decideRemoval(c, Known{Adopted: true}); v.Action != Release {
		return v
	}
	return do(Skip)
}

func (l *Live) hasNoMark() bool { return l.Hub == "" && l.Hash == "" && !l.hasOwner() }

func decideRemoval(c Case, known Known) Verdict {
	live := c.Live
	policy := c.Policy
	switch {
	case live.Terminating && policy.Orphan:
		return do(Skip)
	case live.Terminating:
		return wait(v1alpha1.ReasonTerminating, FinalizingMessage)
	case live.Hook && policy.Awaits(live):
		return awaitEnd(live)
	}
	if verdict, waits := awaitHandOver(c); waits {
		return verdict
	}
	// A quota that a tenant adopted is the namespace owner's, and deleting it would lift the tenant's limits.
	ownersLimit := known.Adopted && tenancy.IsLimit(live.ID.GroupKind())
	staysAsAdopted := known.Adopted && !policy.PruneAdopted && !c.Facts.ReleaseStays
	switch {
	case policy.Orphan:
		return do(Release)
	case live.Held:
		return held
	case Protected(live.ID, cmp.Or(live.Prune, known.Prune), staysAsAdopted):
		return do(Release)
	case ownersLimit && policy.BorrowsHubRights:
		return do(Release)
	}
	return do(Prune)
}

// awaitHandOver reports whether an object has to stay because another Bundle may want it.
func awaitHandOver(c Case) (_ Verdict, waits bool) {
	answer := c.Facts.HandOver
	switch {
	case c.Live.FleetingHook:
		// Such a hook is not kept for another Bundle, so it goes at once, ahead of the chart's next objects.
		return Verdict{}, false
	case answer == nil:
		return Verdict{Action: AskHandOver, Holder: c.Policy.Owner}, true
	case answer.Outcome == handover.Wait:
		return wait(v1alpha1.ReasonRequestFailed,
			"nothing is pruned while another Bundle may want it: "+whyUndecided(answer)), true
	case c.Policy.SkipHandOver:
		return Verdict{}, false
	case answer.Outcome == handover.UnknownChart && !c.Live.Hook:
		return wait(v1alpha1.ReasonAwaitingChart, "is not pruned until it is known whether a folder or a chart of "+
			answer.For.String()+" takes it over"), true
	case answer.Outcome == handover.UnknownCommit && !c.Live.Hook:
		return wait(v1alpha1.ReasonAwaitingCommit,
			"is not pruned until the same commit, which may move it, is resolved by "+answer.Awaited), true
	case answer.Outcome == handover.WantedAgain && !c.Live.Hook:
		return wait(v1alpha1.ReasonAwaitingHandover, "is not pruned, because a later revision has it again"), true
	case answer.Outcome == handover.Reserved:
		return wait(v1alpha1.ReasonAwaitingHandover, "waiting for "+answer.For.String()+" to take it over"), true
	}
	return Verdict{}, false
}

// Protected reports whether an object that is no longer wanted must not be deleted. prune is its prune annotation.
func Protected(id manifest.ID, prune string, adopted bool) bool {
	if prune != "" {
		return forbidsDeletion(prune)
	}
	return adopted || manifest.Precious(id.GroupKind())
}

// forbidsDeletion reads the prune annotation. A value that is mistyped errs on the side of keeping.
func forbidsDeletion(prune string) bool {
	return prune != "" && prune != "true"
}
