package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Surroundings are what a user could read besides a Bundle. They are empty for one who may not list the members.
type Surroundings struct {
	Members         []v1alpha1.MemberCluster
	NamespaceLabels map[string]string
	// Only, if set, is the one member to explain.
	Only string
}

// explainer puts the placement of one Bundle into words.
type explainer struct {
	bundle    *v1alpha1.Bundle
	placement *v1alpha1.Placement
	around    Surroundings
	clusters  map[string]*v1alpha1.MemberCluster
	// tallies has, for each divided workload, the replicas in each group.
	tallies map[v1alpha1.ObjectReference][]int32
}

// Why explains for each member why it has a Bundle or lacks it, and how its shares came about.
func (s Style) Why(b *v1alpha1.Bundle, around Surroundings) string {
	e := &explainer{
		bundle: b, placement: &b.Spec.Placement, around: around, clusters: map[string]*v1alpha1.MemberCluster{},
	}
	for i := range around.Members {
		e.clusters[around.Members[i].Name] = &around.Members[i]
	}
	e.countShares()

	head := s.Paint(Strong, hub.RefTo(b).String()) + " " + e.summary() + "\n"
	if !plan.StatusIsDecided(b) {
		head += "Its latest edit has not been decided yet, so what follows may be out of date.\n"
	}
	blocks := []string{head}
	for _, name := range e.names() {
		lines := e.member(name)
		block := s.Paint(Strong, oneLine(name)) + " " + oneLine(lines[0]) + "\n"
		for _, line := range lines[1:] {
			block += "  " + oneLine(line) + "\n"
		}
		blocks = append(blocks, block)
	}
	var excluded string
	for _, exclusion := range b.Status.Excluded {
		// Only a member that can be read has a paragraph of its own.
		if len(e.clusters) == 0 || exclusion.Reason == v1alpha1.ReasonMemberNotFound {
			excluded += ExclusionLine(exclusion) + "\n"
		}
	}
	return paragraphs(append(blocks, excluded)...)
}

func (e *explainer) summary() string {
	text := "goes to every member that it selects and that takes it."
	if count := e.placement.Count; count != nil {
		text = fmt.Sprintf("goes to %d of the members that it selects.", *count)
	}
	var groups []string
	for _, preference := range e.placement.Preferences {
		groups = append(groups, oneLine(preference.Name))
	}
	if len(groups) == 0 {
		return text
	}
	text += "\nIt prefers " + strings.Join(groups, ", then ") + ", then any other."
	if after := e.placement.FailbackAfter; after != nil {
		return text + " Work returns to an earlier group after " + duration.HumanDuration(after.Duration) + "."
	}
	return text + " Work returns to an earlier group only by a rebalance."
}

// names returns the members that have the Bundle, the most wanted first, and then the others.
func (e *explainer) names() (names []string) {
	if e.around.Only != "" {
		return []string{e.around.Only}
	}
	entries := slices.Clone(e.bundle.Status.Clusters)
	slices.SortStableFunc(entries, func(a, b v1alpha1.ClusterStatus) int {
		return cmp.Compare(e.groupOf(&a), e.groupOf(&b))
	})
	for _, entry := range entries {
		names = append(names, entry.Name)
	}
	var others []string
	for name := range e.clusters {
		others = append(others, name)
	}
	for _, failback := range e.failbacks() {
		others = append(others, failback.Name)
	}
	others = slices.DeleteFunc(others, func(name string) bool { return plan.Entry(&e.bundle.Status, name) != nil })
	slices.Sort(others)
	return append(names, slices.Compact(others)...)
}

func (e *explainer) failbacks() []v1alpha1.MemberFailback {
	if e.bundle.Status.Placement == nil {
		return nil
	}
	return e.bundle.Status.Placement.Failbacks
}

// groupOf returns the index of a member's preference, or the number of preferences if it has none.
func (e *explainer) groupOf(entry *v1alpha1.ClusterStatus) int {
	for i, preference := range e.placement.Preferences {
		if preference.Name == entry.Preference {
			return i
		}
	}
	return len(e.placement.Preferences)
}

// member returns some sentences, of which the first follows the member's name.
func (e *explainer) member(name string) []string {
	entry := plan.Entry(&e.bundle.Status, name)
	var lines []string
	if entry == nil {
		lines = []string{"does not have it: " + e.whyLeftOut(name) + "."}
	} else {
		lines = []string{e.whyPlaced(entry) + "."}
	}
	for _, failback := range e.failbacks() {
		if failback.Name == name {
			lines = append(lines, "It takes the place of a member of a later group "+e.whenDue(failback.Since)+".")
		}
	}
	if entry == nil {
		return lines
	}
	if entry.Gate != nil {
		lines = append(lines, "At its gate, "+GateText(entry.Gate)+".")
	}
	for i := range entry.Replicas {
		lines = append(lines, e.share(entry, &entry.Replicas[i])...)
	}
	return lines
}

// whenDue says when a wait for failbackAfter ends.
func (e *explainer) whenDue(since metav1.Time) string {
	due := since.Time
	if after := e.placement.FailbackAfter; after != nil {
		due = due.Add(after.Duration)
	}
	return "from " + due.UTC().Format(time.RFC3339) + ", if it stays Ready and has room"
}

func (e *explainer) whyPlaced(entry *v1alpha1.ClusterStatus) string {
	switch entry.Placement {
	case v1alpha1.PlacementFailedOver:
		return "has failed over: it has been unreachable for longer than failoverAfter, so others stand in"
	case v1alpha1.PlacementDraining:
		return "keeps its copy until the others are Ready, and then loses it: " + e.whyLeaving(entry)
	case v1alpha1.PlacementHeld:
		return "keeps its copy until the withdrawal is approved: " + e.whyLeaving(entry)
	case v1alpha1.PlacementGated:
		return "keeps its copy until its gate lets the removal pass: " + e.whyLeaving(entry)
	case v1alpha1.PlacementWithdrawn:
		return "is losing it: " + e.whyLeaving(entry)
	}
	text := "has it: placement.clusterSelector matches its labels"
	if len(e.placement.Clusters) > 0 {
		text = "has it: placement.clusters names it"
	}
	switch {
	case entry.Preference != "":
		text += ", and it is in the group " + entry.Preference
	case len(e.placement.Preferences) > 0:
		text += ", and it is in none of the groups, so it comes last"
	}
	if e.placement.Count == nil {
		return text
	}
	criteria := []string{"being Ready"}
	if len(e.placement.Preferences) > 0 {
		criteria = append(criteria, "group")
	}
	if len(e.placement.SpreadBy) > 0 {
		criteria = append(criteria, "spread over "+strings.Join(e.placement.SpreadBy, " and "))
	}
	return text + ". It was picked by " + strings.Join(criteria, ", then ") + ", then a hash of the names"
}

func (e *explainer) whyLeaving(entry *v1alpha1.ClusterStatus) string {
	switch {
	case e.bundle.DeletionTimestamp != nil:
		return "the Bundle is being deleted"
	case entry.GivesWay:
		return "a member of an earlier group takes its place"
	}
	return e.whyLeftOut(entry.Name)
}

// whyLeftOut says why a member is not placed.
func (e *explainer) whyLeftOut(name string) string {
	if cluster := e.clusters[name]; cluster != nil {
		return e.whyNotChosen(cluster)
	}
	for _, exclusion := range e.bundle.Status.Excluded {
		if slices.Contains(exclusion.Clusters, name) {
			return exclusion.Message
		}
	}
	if len(e.clusters) > 0 {
		return "there is no such member"
	}
	return "placement does not choose it; the fleet's administrator can see why"
}

// whyNotChosen asks placement what it would make of a member that had no rivals.
func (e *explainer) whyNotChosen(cluster *v1alpha1.MemberCluster) string {
	fleet := placement.NewFleet([]*v1alpha1.MemberCluster{cluster})
	alone, err := placement.Place(fleet, placement.Request{
		Owner: plan.OwnerOf(e.bundle), NamespaceLabels: e.around.NamespaceLabels, Placement: e.placement,
	})
	if err != nil {
		return err.Error()
	}
	for _, exclusion := range alone.Excluded {
		if slices.Contains(exclusion.Clusters, cluster.Name) {
			return exclusion.Message
		}
	}
	m := fleet.Member(cluster.Name)
	switch {
	case m.Leaving:
		return "it is leaving the fleet"
	case len(alone.Choices) == 0 && len(e.placement.Clusters) > 0:
		return "placement.clusters does not name it"
	case len(alone.Choices) == 0:
		return "placement.clusterSelector does not match its labels"
	case !m.Ready:
		return "it is not Ready"
	case m.Paused:
		return "it is paused"
	case m.Maintenance:
		return "it is in maintenance"
	case e.placement.Count == nil:
		return "it has not been decided on yet"
	}
	text := "placement.count is met by other members, and a member that has been picked stays picked"
	if group := alone.Choices[0].Group; group < len(e.placement.Preferences) {
		text += ". It is in the group " + e.placement.Preferences[group].Name
	}
	return text
}
