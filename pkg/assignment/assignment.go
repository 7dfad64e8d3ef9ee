package assignment

import (
	"encoding/json"
	"maps"
	"math"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/utils/ptr"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Tick is a point in the order in which the controller learns and decides things.
// A later point has a higher number.
type Tick uint64

// Assignment says what one Bundle is to do in one member. It is plain data, and could be serialised.
// The server holds one for each delivery, so what members have in common is behind pointers that they share.
type Assignment struct {
	*Bundle
	Member *placement.Profile
	// DecidedAt is when this work was first asked for. A later assignment that asks
	// for no new work has the same tick, so a report on either holds for both.
	DecidedAt Tick

	// TemplateDigest names the template to deliver. If it is zero and Remove is false, the member is left as it is.
	TemplateDigest template.Digest
	// Revision is the number of the revision that the template was compiled from.
	Revision int64
	// Division is nil unless the member has a share of some replicas.
	Division *Division
	// Past is nil unless status says something of the member's record, or of its Jobs.
	Past *Past
	// PruneHold is the hold that was last reported.
	PruneHold *v1alpha1.PruneHold
	// ServiceAccount, if set, is who writes. It is in the Bundle's namespace.
	ServiceAccount string
	// Halt, if set, is the reason why nothing may be written. The member is then only examined.
	Halt string

	// PrunesApproved is how many objects may be deleted whatever the limit.
	PrunesApproved int32
	// Search numbers the member's complete search for strays, while MayBeAhead is true. It is 0 until there is one.
	// A new number asks for a new sync, which sees all that the search has found.
	Search uint32
	// MayBeAhead is true if the member may have objects that the Bundle gained after its backup. All prunes are held.
	MayBeAhead bool
	// KeepDraws or NewDraws, if either is true, says what becomes of random values that have lost their place.
	KeepDraws, NewDraws bool
	// LostRecordApproved is true if the member may go on without the record that it has had.
	LostRecordApproved bool
	// PruneAdopted is true if adopted objects are deleted like those that the Bundle created.
	PruneAdopted bool
	// Rollback is true if a rollback made the revision.
	Rollback bool
	// Outdated is true if the revision is not the latest, or has come back from a backup.
	Outdated bool
	// AwaitsLatest is true if the member is yet to get the latest revision. After an automatic rollback it never will.
	AwaitsLatest bool
	// Placed is true if the member is to have the Bundle, now or once a rollout reaches it.
	Placed bool
	// Remove says to take all of the Bundle out of the member, and Orphan to release it instead of deleting it.
	Remove, Orphan bool
	// Routine is true if status says that the member has had all this already, as after a restart.
	// Its first sync is then only a check, which can wait.
	Routine bool
	// Reached is true if status says that all this was applied, so that no wave is waited for again.
	Reached bool
	// WasRunning is true if status says that all this was running, so that pods are not watched settling again.
	WasRunning bool
}

// Past is what status remembers of a member, in case its record is lost.
type Past struct {
	// Jobs are the self-removing Jobs that the member has had already.
	Jobs []v1alpha1.JobRecord
	// Record is the mark of its record. The worker may know a later one.
	Record *v1alpha1.RecordMark
}

// Had returns the past, which may be empty.
func (a *Assignment) Had() Past { return ptr.Deref(a.Past, Past{}) }

// Division is a member's part of the divided workloads.
type Division struct {
	Shares []v1alpha1.ReplicaShare
	Scale  ScalePaths
}

// ScalePaths says where custom kinds keep their replicas.
type ScalePaths map[schema.GroupKind]manifest.Pointer

// MarshalJSON writes each kind as a text, because JSON has no other keys.
func (s ScalePaths) MarshalJSON() ([]byte, error) {
	byName := map[string]manifest.Pointer{}
	for kind, path := range s {
		byName[kind.String()] = path
	}
	return json.Marshal(byName)
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (s *ScalePaths) UnmarshalJSON(data []byte) error {
	var byName map[string]manifest.Pointer
	if err := json.Unmarshal(data, &byName); err != nil {
		return err
	}
	*s = ScalePaths{}
	for name, path := range byName {
		(*s)[schema.ParseGroupKind(name)] = path
	}
	return nil
}

// Divided returns the division, which may be empty.
func (a *Assignment) Divided() Division { return ptr.Deref(a.Division, Division{}) }

// Bundle is the part of an assignment that is the same in all members, unless a gate keeps one on other terms.
type Bundle struct {
	Owner manifest.Owner
	// Wanted is what the latest spec lists, which a member on an earlier revision does not have yet.
	Wanted *Wanted
	// WantedAt is when this assignment was decided. Unlike DecidedAt, it also moves if no new work is asked for.
	WantedAt Tick
	// LatestDigest names the template of the latest revision, if that has generators and can be rendered.
	// Only a member's worker can tell which objects those want.
	LatestDigest template.Digest
	// Recorded is true if the Bundle may have a record in its members.
	Recorded bool
	// Deleting is true if the Bundle is being deleted, and SkipDeleteHooks if it has that annotation.
	Deleting, SkipDeleteHooks bool
	// Kinds are all the kinds of which the Bundle may have objects.
	Kinds    []schema.GroupKind
	Adoption v1alpha1.AdoptionPolicy
	Drift    v1alpha1.DriftMode
	// Undeclared and MaxPrunes are nil if the spec has none.
	Undeclared *v1alpha1.UndeclaredPolicy
	MaxPrunes  *intstr.IntOrString
	// Ignore, if set, takes the place of the rules that the template was compiled with.
	Ignore *Ignore
	// Held is nil unless a change in the host waits at the member's gate.
	Held *Held
}

// SetSettings gives the assignment all settings but the ignored fields, which its template has.
func (b *Bundle) SetSettings(settings *v1alpha1.Settings) {
	b.Adoption = settings.Adoption
	b.Drift = settings.Drift.Mode
	b.Undeclared = settings.Drift.Undeclared
	b.MaxPrunes = settings.MaxPrunes
	b.SkipDeleteHooks = settings.SkipDeleteHooks
}

// RollbackPrunes is the PrunesApproved of an automatic rollback, which no person has given.
const RollbackPrunes = math.MaxInt32

// Idle reports whether there is nothing to do in the member.
func (a *Assignment) Idle() bool { return a.TemplateDigest.IsZero() && !a.Remove }

// Covers reports whether carrying out a also carries out b.
func (a *Assignment) Covers(b *Assignment) bool {
	sameDrift := a.Drift == b.Drift && (a.Undeclared == b.Undeclared || reflect.DeepEqual(a.Undeclared, b.Undeclared))
	sameDeletion := a.Deleting == b.Deleting && a.SkipDeleteHooks == b.SkipDeleteHooks &&
		a.PruneAdopted == b.PruneAdopted
	sameLimit := a.PrunesApproved == b.PrunesApproved && ptr.Equal(a.MaxPrunes, b.MaxPrunes)
	sameSearch := a.MayBeAhead == b.MayBeAhead && a.Search == b.Search
	sameSettings := sameDrift && sameDeletion && sameLimit
	return sameSettings && sameSearch && a.RendersLike(b) && a.HasKinds(b.Kinds)
}

// RendersLike reports whether two assignments come to the same objects, hooks and record.
func (a *Assignment) RendersLike(b *Assignment) bool {
	sameGoal := a.TemplateDigest == b.TemplateDigest && a.Remove == b.Remove && a.Orphan == b.Orphan
	sameRights := a.Halt == b.Halt && a.ServiceAccount == b.ServiceAccount && a.Adoption == b.Adoption
	sameAnswers := a.KeepDraws == b.KeepDraws && a.NewDraws == b.NewDraws && a.LostRecordApproved == b.LostRecordApproved
	if !sameGoal || !sameRights || !sameAnswers || a.Recorded != b.Recorded {
		return false
	}
	sameIgnore := a.Ignore == b.Ignore || reflect.DeepEqual(a.Ignore, b.Ignore)
	sameHeld := a.Held == b.Held || reflect.DeepEqual(a.Held, b.Held)
	if !sameIgnore || !sameHeld {
		return false
	}
	ours, theirs := a.Divided(), b.Divided()
	return LookAlike(a.Member, b.Member) &&
		SameShares(ours.Shares, theirs.Shares) &&
		maps.EqualFunc(ours.Scale, theirs.Scale, slices.Equal)
}

// HasKinds reports whether the inventory has all of some kinds.
func (b *Bundle) HasKinds(kinds []schema.GroupKind) bool {
	return !slices.ContainsFunc(kinds, func(kind schema.GroupKind) bool { return !slices.Contains(b.Kinds, kind) })
}

// LookAlike reports whether two states of a member are the same to variables and selectors.
func LookAlike(a, b *placement.Profile) bool {
	return a == b || a.UID == b.UID && maps.Equal(a.Labels, b.Labels) && maps.Equal(a.Annotations, b.Annotations)
}

// SameShares reports whether two lists give the same workloads the same numbers. Their details do not count.
func SameShares(a, b []v1alpha1.ReplicaShare) bool {
	if len(a) != len(b) {
		return false
	}
	for i := range a {
		sameNumbers := a[i].Replicas == b[i].Replicas && ptr.Equal(a[i].MaxReplicas, b[i].MaxReplicas)
		if !sameNumbers || a[i].ObjectReference != b[i].ObjectReference {
			return false
		}
	}
	return true
}

// User returns who to impersonate in the member, or "".
func (a *Assignment) User() string {
	if a.ServiceAccount == "" {
		return ""
	}
	return serviceaccount.MakeUsername(a.Owner.Namespace, a.ServiceAccount)
}

// Variables returns what a template can see of the member.
func (a *Assignment) Variables() template.Member {
	return template.Member{Name: a.Member.Name, Labels: a.Member.Labels, Annotations: a.Member.Annotations}
}
