package placement

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Selector is a compiled MemberSelector. Its zero value matches nobody.
type Selector struct {
	names  []string // sorted
	labels labels.Selector
}

// NewSelector compiles a MemberSelector.
func NewSelector(spec v1alpha1.MemberSelector) (Selector, error) {
	if len(spec.Clusters) > 0 || spec.ClusterSelector == nil {
		names := slices.Clone(spec.Clusters)
		slices.Sort(names)
		return Selector{names: slices.Compact(names)}, nil
	}
	selector, err := metav1.LabelSelectorAsSelector(spec.ClusterSelector)
	if err != nil {
		return Selector{}, fmt.Errorf("clusterSelector: %w", err)
	}
	return Selector{labels: selector}, nil
}

// Matches reports whether the selector chooses a member.
func (s Selector) Matches(name string, memberLabels map[string]string) bool {
	if s.labels != nil {
		return s.labels.Matches(labels.Set(memberLabels))
	}
	_, found := slices.BinarySearch(s.names, name)
	return found
}

// selects is Matches for placement, which passes over a member that is being deleted.
func (s Selector) selects(m *Member) bool { return !m.Leaving && s.Matches(m.Name, m.Labels) }

// choose returns the members that match, sorted, and the listed names that no member has.
func (s Selector) choose(fleet *Fleet) (members []*Member, unknown []string) {
	if s.labels != nil {
		members = make([]*Member, 0, len(fleet.sorted))
		for _, m := range fleet.sorted {
			if s.selects(m) {
				members = append(members, m)
			}
		}
	}
	for _, name := range s.names {
		m := fleet.Member(name)
		if m != nil && !m.Leaving {
			members = append(members, m)
		} else {
			unknown = append(unknown, name)
		}
	}
	return members, unknown
}

// repelledBy returns the strongest of the member's taints that is not tolerated, or nil.
func repelledBy(m *Member, tolerations []v1alpha1.Toleration) *v1alpha1.Taint {
	var strongest *v1alpha1.Taint
	for i := range m.taints {
		taint := &m.taints[i]
		tolerated := slices.ContainsFunc(tolerations, func(t v1alpha1.Toleration) bool { return tolerates(t, taint) })
		if !tolerated && (strongest == nil || taint.Effect == v1alpha1.TaintEffectNoExecute) {
			strongest = taint
		}
	}
	return strongest
}

func tolerates(t v1alpha1.Toleration, taint *v1alpha1.Taint) bool {
	if t.Effect != "" && t.Effect != taint.Effect {
		return false
	}
	if t.Operator == v1alpha1.TolerationExists {
		return t.Key == "" || t.Key == taint.Key
	}
	return t.Key == taint.Key && t.Value == taint.Value
}

// SelectorWork estimates the work of compiling a selector and matching it against some members, in the bytes of a
// budget.Meter. A label selector goes through all its values for each member, whereas a name is looked up.
func SelectorWork(spec v1alpha1.MemberSelector, members int) int {
	const perName, perTerm = 16, 32
	return perName*len(spec.Clusters) + members + Terms(spec)*(perTerm+members)
}

// Terms counts the labels and values of a selector.
func Terms(spec v1alpha1.MemberSelector) int {
	if spec.ClusterSelector == nil {
		return 0
	}
	terms := len(spec.ClusterSelector.MatchLabels)
	for _, term := range spec.ClusterSelector.MatchExpressions {
		terms += max(1, len(term.Values))
	}
	return terms
}
