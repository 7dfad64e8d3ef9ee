package plan

import (
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/delivery"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/placement"
	"github.com/flotilla-dev/flotilla/pkg/render"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Assignment is what is to be done for one Bundle in one member. It is immutable.
type Assignment struct {
	Member *placement.Member
	// Placed is true if the member is to have the Bundle, now or once its turn comes.
	Placed bool
	// Template is what to deliver, and Remove says to take everything out.
	// With neither, the member is left as it is.
	Template *render.Template
	Remove   bool

	Shares []v1alpha1.ReplicaShare
	Scale  map[schema.GroupKind]manifest.Pointer
	Policy delivery.Policy
	Kinds  []schema.GroupKind
	Jobs   []v1alpha1.JobRecord
	// Routine is true if status says that the member has had all this already.
	Routine bool
}

// Idle reports whether there is nothing to do in the member.
func (a *Assignment) Idle() bool { return a.Template == nil && !a.Remove }

// Covers reports whether carrying out a also carries out b, so that a report on a holds for b.
func (a *Assignment) Covers(b *Assignment) bool {
	return a.Template == b.Template && a.Remove == b.Remove && a.Policy == b.Policy && a.Member.UID == b.Member.UID &&
		(a.Member == b.Member || maps.Equal(a.Member.Labels, b.Member.Labels) && maps.Equal(a.Member.Annotations, b.Member.Annotations)) &&
		sameShares(a.Shares, b.Shares) && maps.EqualFunc(a.Scale, b.Scale, slices.Equal) &&
		!slices.ContainsFunc(b.Kinds, func(kind schema.GroupKind) bool { return !slices.Contains(a.Kinds, kind) })
}

func sameShares(a, b []v1alpha1.ReplicaShare) bool {
	return len(a)+len(b) == 0 || reflect.DeepEqual(a, b)
}

// Order renders the assignment. An error must never be read as an empty order.
func (a *Assignment) Order(owner manifest.Owner, peers delivery.Peers) (*delivery.Order, error) {
	order := &delivery.Order{Policy: a.Policy, Owner: owner, Kinds: a.Kinds, Jobs: a.Jobs, Peers: peers}
	if a.Remove {
		return order, nil
	}
	m := render.Member{Name: a.Member.Name, Labels: a.Member.Labels, Annotations: a.Member.Annotations}
	objects, err := a.Template.Render(m, a.Shares, a.Scale)
	if err != nil {
		return nil, err
	}
	order.Objects, order.Health = objects, a.Template.Health()
	return order, nil
}

// Claim says what the assignment makes of an object that is marked as its Bundle's.
func (a *Assignment) Claim(id manifest.ID) delivery.Claim {
	if a.Idle() || a.Policy.Halt != "" || !a.Remove && a.Template.Lists(id) {
		return delivery.ClaimKept
	}
	return delivery.ClaimDropped
}

// Progress is an assignment that is under way.
type Progress struct {
	Assignment *Assignment
	// Report is nil until the assignment has been tried.
	Report *delivery.Report
}
