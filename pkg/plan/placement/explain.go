package placement

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// namesPerExclusion is how many members an Exclusion names.
const namesPerExclusion = 5

// explain says why members that were named or selected were not chosen.
func (r *Request) explain(pool *pool, members []candidacy) []v1alpha1.Exclusion {
	var notFound, notAdmitted, tainted, dark, notPicked v1alpha1.Exclusion
	for _, name := range pool.unknown {
		exclude(&notFound, name)
	}
	// The pool has judged every member as a newcomer. That judgement does not hold for the members that this
	// decision has placed or considered, so those are left out of the pool's lists below.
	settled := make([]*Member, 0, len(members))
	for i := range members {
		s := &members[i]
		if s.Placement != "" || s.Candidate {
			settled = append(settled, s.Member)
		}
		if s.Placement != "" || !s.Candidate {
			continue
		}
		if s.overdue {
			exclude(&dark, s.Member.Name)
		} else {
			exclude(&notPicked, s.Member.Name)
		}
	}
	excludeAll(&notAdmitted, pool.notAdmitted, settled)
	excludeAll(&notPicked, pool.candidates, settled)
	firstTainted := excludeAll(&tainted, pool.tainted, settled)

	notFound.Reason = v1alpha1.ReasonMemberNotFound
	notFound.Message = "no MemberCluster has this name, or it is being deleted; join it, or correct placement.clusters"
	dark.Reason = v1alpha1.ReasonMemberUnreachable
	dark.Message = "unreachable for longer than placement.failoverAfter"
	notPicked.Reason = v1alpha1.ReasonNotPicked
	notPicked.Message = "placement.count is met by other members"
	if notAdmitted.Count > 0 {
		notAdmitted.Reason = v1alpha1.ReasonTenantNotAdmitted
		notAdmitted.Message = fmt.Sprintf(
			"namespace %[1]s is not admitted; a fleet admin admits it by adding "+
				"{namespaceSelector: {matchLabels: {%[2]s: %[1]q}}} to spec.tenants of the MemberCluster",
			r.Owner.Namespace, corev1.LabelMetadataName)
	}
	if firstTainted != nil {
		taint := repelledBy(firstTainted, r.Placement.Tolerations)
		tainted.Reason = v1alpha1.ReasonTainted
		tainted.Message = fmt.Sprintf("placement.tolerations does not cover a taint, such as %s on %s",
			describeTaint(taint), firstTainted.Name)
	}
	all := []v1alpha1.Exclusion{notFound, notAdmitted, tainted, dark, notPicked}
	all = slices.DeleteFunc(all, func(e v1alpha1.Exclusion) bool { return e.Count == 0 })
	if len(all) == 0 {
		return nil
	}
	return all
}

func exclude(e *v1alpha1.Exclusion, name string) {
	e.Count++
	if e.Count <= namesPerExclusion {
		e.Clusters = append(e.Clusters, name)
	}
}

// excludeAll adds the members that are not among the exceptions, and returns the first of them.
// Both lists are sorted by name. It takes time in proportion to the exceptions, not to the members.
func excludeAll(e *v1alpha1.Exclusion, members, exceptions []*Member) (first *Member) {
	if len(members) == 0 {
		return nil
	}
	e.Count += int32(len(members))
	for i, m := range exceptions {
		if contains(members, m, i) {
			e.Count--
		}
	}
	named := 0
	for i, m := range members {
		if named == namesPerExclusion {
			break
		}
		if !contains(exceptions, m, i) {
			first = cmp.Or(first, m)
			e.Clusters = append(e.Clusters, m.Name)
			named++
		}
	}
	slices.Sort(e.Clusters)
	e.Clusters = e.Clusters[:min(len(e.Clusters), namesPerExclusion)]
	return first
}

// contains looks at a likely index first, because two lists are often the same.
func contains(sorted []*Member, m *Member, likely int) bool {
	if likely < len(sorted) && sorted[likely] == m {
		return true
	}
	_, found := slices.BinarySearchFunc(sorted, m, byName)
	return found
}

func describeTaint(taint *v1alpha1.Taint) string {
	return (&corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: corev1.TaintEffect(taint.Effect)}).ToString()
}
