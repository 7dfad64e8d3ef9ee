package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// countShares adds up the placed members' replicas, by workload and group.
func (e *explainer) countShares() {
	e.tallies = map[v1alpha1.ObjectReference][]int32{}
	for i := range e.bundle.Status.Clusters {
		entry := &e.bundle.Status.Clusters[i]
		if entry.Placement != v1alpha1.PlacementPlaced {
			continue
		}
		for _, share := range entry.Replicas {
			if e.tallies[share.ObjectReference] == nil {
				e.tallies[share.ObjectReference] = make([]int32, len(e.placement.Preferences)+1)
			}
			e.tallies[share.ObjectReference][e.groupOf(entry)] += share.Replicas
		}
	}
}

func sum(numbers []int32) (total int32) {
	for _, n := range numbers {
		total += n
	}
	return total
}

// share returns the sentences that explain one share of a member.
func (e *explainer) share(entry *v1alpha1.ClusterStatus, share *v1alpha1.ReplicaShare) []string {
	id := manifest.ID(share.ObjectReference)
	rules := e.bundle.Spec.Replicas
	n := slices.IndexFunc(rules, func(rule v1alpha1.ReplicaRule) bool { return id.Matches(rule.Target) })
	if n < 0 || entry.Placement != v1alpha1.PlacementPlaced {
		return []string{fmt.Sprintf("%s: it keeps the %s that it had.", id, Count(int(share.Replicas), "replica"))}
	}
	tally := e.tallies[share.ObjectReference]
	line := fmt.Sprintf("%s: %d of %s", id, share.Replicas, Count(int(sum(tally)), "replica"))
	if share.MaxReplicas != nil {
		line += fmt.Sprintf(", which its autoscaler may raise to %d", *share.MaxReplicas)
	}
	detail := cmp.Or(share.Detail, &v1alpha1.ShareDetail{})
	basis, least := "room", int32(0)
	if rules[n].Strategy != v1alpha1.ReplicasCapacity {
		basis, least = e.weightOf(entry.Name, rules[n].Weights)
	}
	line += ", by " + basis + "."
	if detail.Room != nil {
		line += fmt.Sprintf(" It had room for %d when the shares last changed.", *detail.Room)
	}
	remarks := e.groupRemarks(entry, share, tally)
	if least > 0 && share.Replicas == least {
		remarks = []string{"That is its min, which it gets whatever its group."}
	}
	lines := []string{line}
	for _, remark := range append(remarks, e.detailRemarks(detail)...) {
		lines = append(lines, "  "+remark)
	}
	return lines
}

// weightOf names the entry of some weights that holds for a member, and returns its min.
func (e *explainer) weightOf(name string, weights []v1alpha1.ReplicaWeight) (text string, least int32) {
	cluster := e.clusters[name]
	for n, entry := range weights {
		if cluster == nil && entry.ClusterSelector != nil {
			return "a weight that depends on its labels", 0
		}
		// The server has accepted the selector.
		selector, _ := placement.NewSelector(entry.MemberSelector)
		if !selector.Matches(name, cmp.Or(cluster, &v1alpha1.MemberCluster{}).Labels) {
			continue
		}
		terms := []string{fmt.Sprintf("weight %d", ptr.Deref(entry.Weight, 1))}
		if entry.Min > 0 {
			terms = append(terms, fmt.Sprintf("min %d", entry.Min))
		}
		if entry.Max != nil {
			terms = append(terms, fmt.Sprintf("max %d", *entry.Max))
		}
		return fmt.Sprintf("%s from weights[%d]", strings.Join(terms, " and "), n), entry.Min
	}
	return "the default weight of 1", 0
}

// groupRemarks say what the member's state and group have to do with its share.
func (e *explainer) groupRemarks(entry *v1alpha1.ClusterStatus, share *v1alpha1.ReplicaShare, tally []int32) []string {
	group := e.groupOf(entry)
	earlier, later := sum(tally[:group]), sum(tally[group+1:])
	switch {
	case entry.Maintenance != "":
		return []string{"It is in maintenance, so it keeps only what does not run elsewhere."}
	case entry.Reason == v1alpha1.ReasonMemberUnreachable || entry.Reason == v1alpha1.ReasonMemberPaused:
		return []string{"It cannot be written to, so no replica moves to it or away from it."}
	case share.Replicas > 0 && group > 0 && e.placement.Count == nil:
		return []string{fmt.Sprintf("Earlier groups have %d, and could take no more when these were placed.", earlier)}
	case share.Replicas == 0 && earlier > 0 && tally[group] == 0:
		return []string{"Its group is not needed, because earlier ones have the replicas."}
	case later > 0 && e.placement.FailbackAfter == nil:
		return []string{fmt.Sprintf("Later groups have %d, which return only by a rebalance.", later)}
	case later > 0 && (share.Detail == nil || share.Detail.Failback == nil):
		return []string{fmt.Sprintf("Later groups have %d, and it has not been seen to have room for them.", later)}
	}
	return nil
}

// detailRemarks say what is under way for a share.
func (e *explainer) detailRemarks(detail *v1alpha1.ShareDetail) (remarks []string) {
	add := func(format string, arguments ...any) { remarks = append(remarks, fmt.Sprintf(format, arguments...)) }
	if detail.Failback != nil {
		add("It gets %d more %s.", detail.Failback.Replicas, e.whenDue(detail.Failback.Since))
	}
	if detail.Kept != nil {
		add("It goes on running %d until the members that take over are Ready.", detail.Kept.Replicas)
	}
	if detail.Arriving {
		add("Other members keep their replicas until it is Ready.")
	}
	if detail.Unschedulable > 0 {
		add("It cannot schedule %d of them, and they stay because no other member has room.", detail.Unschedulable)
	}
	switch {
	case detail.Limit != nil:
		add("It could schedule only %d although it seemed to have room, so the others moved away. "+
			"A rebalance tries it again.", *detail.Limit)
	case detail.Rescheduled:
		add("Replicas that it had no room to schedule have moved away.")
	}
	return remarks
}
