// Package placement decides which members get a Bundle, and how many replicas
// of its workloads each of them runs. It reads no clock and talks to no cluster.
package placement

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"

	"github.com/flotilla-dev/flotilla/pkg/plan/changepolicy"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Profile is what an assignment says of its member. It is plain data.
type Profile struct {
	Name        string
	UID         types.UID
	Labels      map[string]string
	Annotations map[string]string
	Ready       bool
}

// Member is what decisions need to know of a MemberCluster. It must not be changed.
type Member struct {
	Profile
	Paused      bool
	Maintenance bool
	// Changes is nil if the member takes any change at any time.
	Changes *changepolicy.Policy
	// Leaving is true while the MemberCluster is being deleted.
	Leaving        bool
	DeletionPolicy v1alpha1.DeletionPolicy

	// darkSince is when the member stopped being Ready. A member that is not Ready is called dark.
	darkSince time.Time
	// readySince is when it became Ready. One of the two times is zero.
	readySince time.Time
	taints     []v1alpha1.Taint
	tenants    []tenant
}

type tenant struct {
	namespaces     labels.Selector
	serviceAccount string
}

func newMember(cluster *v1alpha1.MemberCluster) *Member {
	m := &Member{
		Profile: Profile{
			Name: cluster.Name, UID: cluster.UID, Labels: cluster.Labels, Annotations: cluster.Annotations,
		},
		Paused:         cluster.Spec.Paused,
		Maintenance:    cluster.Spec.Maintenance,
		Changes:        changepolicy.New(cluster.Spec.Changes),
		Leaving:        cluster.DeletionTimestamp != nil,
		DeletionPolicy: cluster.Spec.DeletionPolicy,
		taints:         cluster.Spec.Taints,
	}
	var since time.Time
	m.Ready, since = readiness(cluster)
	if m.Ready {
		m.readySince = since
	} else {
		m.darkSince = since
	}
	for _, t := range cluster.Spec.Tenants {
		namespaces, err := metav1.LabelSelectorAsSelector(t.NamespaceSelector)
		if err != nil {
			// Validation refuses such a selector. The entries after it are dropped too, because they could grant
			// more than this one was meant to.
			break
		}
		m.tenants = append(m.tenants, tenant{namespaces: namespaces, serviceAccount: t.ServiceAccountName})
	}
	return m
}

// readiness returns whether a member is Ready, and since when that has been so.
func readiness(cluster *v1alpha1.MemberCluster) (ready bool, since time.Time) {
	condition := meta.FindStatusCondition(cluster.Status.Conditions, v1alpha1.ConditionReady)
	if condition == nil {
		return false, cluster.CreationTimestamp.Time
	}
	return condition.Status == metav1.ConditionTrue, condition.LastTransitionTime.Time
}

// Admits reports whether the Bundles of a host namespace may land on the
// member, and as which ServiceAccount they are written.
func (m *Member) Admits(namespaceLabels map[string]string) (serviceAccount string, ok bool) {
	for _, t := range m.tenants {
		if t.namespaces.Matches(labels.Set(namespaceLabels)) {
			return t.serviceAccount, true
		}
	}
	return "", false
}

// Reachable reports whether the member can be written to.
func (m *Member) Reachable() bool { return m.Ready && !m.Paused }

// Available reports whether the member can be given a place or replicas that it does not have.
func (m *Member) Available() bool { return m.Reachable() && !m.Maintenance }

// Fleet is a snapshot of all members. It is immutable, so all Bundles share one.
type Fleet struct {
	sorted []*Member
	byName map[string]*Member
	// dark counts the members that are not Ready.
	dark int
	// gated counts the members that have a gate.
	gated int
	// timed are the members that have windows or freezes.
	timed []*Member
	// pools holds a *pool for each of the placements that were last decided.
	pools *lru.Cache
}

// NewFleet takes a snapshot. It shares maps and slices with the clusters.
func NewFleet(clusters []*v1alpha1.MemberCluster) *Fleet {
	changes := make(map[string]*v1alpha1.MemberCluster, len(clusters))
	for _, cluster := range clusters {
		changes[cluster.Name] = cluster
	}
	return new(Fleet).With(changes)
}

// With returns a snapshot in which the named members are as given, or gone if they are nil.
// The other members are the same pointers as before.
func (f *Fleet) With(changes map[string]*v1alpha1.MemberCluster) *Fleet {
	next := &Fleet{sorted: make([]*Member, 0, len(f.sorted)+len(changes)), pools: lru.New(maxPools)}
	for _, m := range f.sorted {
		if _, changed := changes[m.Name]; !changed {
			next.sorted = append(next.sorted, m)
		}
	}
	for _, cluster := range changes {
		if cluster != nil {
			next.sorted = append(next.sorted, newMember(cluster))
		}
	}
	slices.SortFunc(next.sorted, byName)
	next.byName = make(map[string]*Member, len(next.sorted))
	for _, m := range next.sorted {
		next.byName[m.Name] = m
		if !m.Ready {
			next.dark++
		}
		if m.Changes != nil {
			next.gated++
		}
		if m.Changes.Timed() {
			next.timed = append(next.timed, m)
		}
	}
	return next
}

func byName(a, b *Member) int { return cmp.Compare(a.Name, b.Name) }

// Member returns the member of that name, or nil.
func (f *Fleet) Member(name string) *Member { return f.byName[name] }

// Members returns all members, sorted. The caller must not change the list.
func (f *Fleet) Members() []*Member { return f.sorted }

// Gated returns how many members have a gate.
func (f *Fleet) Gated() int { return f.gated }

// Timed returns the members that have windows or freezes. The caller must not change the list.
func (f *Fleet) Timed() []*Member { return f.timed }

// MostlyDark reports whether more than half of the members are not Ready, in
// which case it is more likely the hub that is cut off.
func (f *Fleet) MostlyDark() bool { return 2*f.dark > len(f.sorted) }

// Changed reports whether an update of a MemberCluster can change a decision
// or a rendered object. A routine status update cannot.
func Changed(before, after *v1alpha1.MemberCluster) bool {
	if before == nil || after == nil {
		return before != after
	}
	wasReady, wasSince := readiness(before)
	ready, since := readiness(after)
	readinessChanged := wasReady != ready || !wasSince.Equal(since)
	deletionChanged := (before.DeletionTimestamp == nil) != (after.DeletionTimestamp == nil)
	return before.UID != after.UID ||
		readinessChanged ||
		deletionChanged ||
		!maps.Equal(before.Labels, after.Labels) ||
		!maps.Equal(before.Annotations, after.Annotations) ||
		!equality.Semantic.DeepEqual(before.Spec, after.Spec)
}

// Len returns the number of members.
func (f *Fleet) Len() int { return len(f.sorted) }
