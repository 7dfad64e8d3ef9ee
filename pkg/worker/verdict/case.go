package verdict

import (
	"cmp"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/worker/handover"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Case is all that a verdict depends on.
type Case struct {
	// Manifest is nil if the Bundle no longer lists the object.
	Manifest *manifest.Object
	// Live is nil if the member has no such object.
	Live   *Live
	Known  Known
	Policy Policy
	Facts  Facts
}

// Live is the metadata of an object in the member. Its fields mean what they do in member.Metadata.
type Live struct {
	ID  manifest.ID
	UID string

	Hub     string
	Owner   manifest.Owner
	Hash    string
	Applied bool

	Adopted, Held, Reverted, Terminating     bool
	Prune, CreatedBy, ReleasedBy, Controller string
	// FleetingHook is true of a hook that is to be deleted once it has succeeded, and Hook of any hook.
	Hook, FleetingHook bool
	// DeleteHook is true of a hook that was created for the removal of its chart.
	DeleteHook bool
	Running    bool

	HelmRelease, ChartVersion string
}

// Known is what the worker remembers of an object that the Bundle has had. It is empty after a restart.
type Known struct {
	// UID proves that the object is ours even when all marks are erased.
	UID string
	// Hash is that of the manifest that the object was last seen to have, and Prune its prune annotation then.
	Hash, Prune string
	Adopted     bool
	// HelmRelease is the release of Helm that the object was adopted from, if any.
	HelmRelease string
	// ChartVersion stands in for that annotation on a shared CRD that lacks it.
	// It is that of the chart whose manifest the CRD was last seen to have.
	ChartVersion string
	// Held is true if the object was last seen with the hold annotation and its own hash.
	Held bool
}

// With returns what is known once an object has been found to be ours. Marks that it has lost stay known.
func (k Known) With(live *Live) Known {
	if k.UID != live.UID {
		k.UID = live.UID
		k.Adopted = false
		k.HelmRelease = ""
		k.ChartVersion = ""
		k.Prune = ""
	}
	if live.statesChartVersion() {
		k.ChartVersion = ""
	}
	if live.Adopted {
		k.Adopted = true
		k.HelmRelease = cmp.Or(live.HelmRelease, k.HelmRelease)
	}
	if live.Hash != "" {
		k.Hash = live.Hash
		k.Prune = live.Prune
	}
	return k
}

// Policy is what the assignment says of all of the Bundle's objects.
type Policy struct {
	Hub      string
	Owner    manifest.Owner
	Adoption v1alpha1.AdoptionPolicy
	Drift    v1alpha1.DriftMode
	// Halted is true if nothing may be written, so that drift can only be reported.
	Halted bool
	// Routine is true if status says that the member has had these manifests before.
	Routine bool
	// BorrowsHubRights is true of a tenant's Bundle that has no service account.
	BorrowsHubRights bool
	// Orphan releases whatever would be deleted.
	Orphan bool
	// SkipHandOver is true once an orphaned object has waited long enough for its next owner.
	SkipHandOver bool
	// PruneAdopted deletes adopted objects like those that the Bundle created.
	PruneAdopted    bool
	SkipDeleteHooks bool
}

// Awaits reports whether a live hook has to end before anything else happens to it, or to its chart.
func (p Policy) Awaits(hook *Live) bool {
	skipped := hook.DeleteHook && p.SkipDeleteHooks
	return hook.Running && !skipped && !p.Orphan
}

// Facts are what neither the manifest nor the live object's metadata shows.
type Facts struct {
	// HasRun is true if the ledger has this very manifest, of a Job that runs once or has a TTL.
	HasRun bool
	// HookFailed is true if the ledger says that this very hook has failed, and is to be deleted for that.
	HookFailed bool
	// AlsoListed is true of a hook whose name one of the Bundle's regular objects has too.
	AlsoListed bool
	// Twin is true if the object is a listed one under another kind, as some APIs serve it.
	Twin bool
	// ReleaseStays is true of a dropped object if the Bundle still has the chart that adopted it from Helm.
	ReleaseStays bool
	// OfAdoptedRelease is true of an object that Helm's release had, and that the chart which took over never listed.
	OfAdoptedRelease bool
	// RollsBack is true of a shared CRD whose chart is going back to an earlier revision.
	RollsBack bool
	// Immutable is true once the member has refused the manifest because it changes an immutable field.
	Immutable bool

	// The rest is unset until Decide asks for it.

	HandOver *handover.Verdict
	Drift    Drift
	// Changes are those that applying the manifest would make.
	Changes *[]v1alpha1.FieldChange
	// LeftByHelm is true if the object has Helm's hook annotation.
	LeftByHelm *bool
}

// Drift says how an object departs from the manifest that it was applied from.
type Drift int8

const (
	// Unexamined means that nobody has looked.
	Unexamined Drift = iota
	// NoDrift means that it does not.
	NoDrift
	// MarksDrifted means that it differs only in Flotilla's marks.
	MarksDrifted
	// ContentDrifted means that it differs in more.
	ContentDrifted
)
