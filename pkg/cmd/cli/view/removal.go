package view

import (
	"fmt"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Deletion shows what a preview of a Bundle's deletion says will go, and will stay.
func (s Style) Deletion(preview *v1alpha1.Preview) string {
	var examined v1alpha1.Preview
	actions := map[v1alpha1.PreviewAction]int{}
	for _, cluster := range preview.Clusters {
		// That each member loses the Bundle goes without saying.
		cluster.Change = v1alpha1.PlacementKeep
		if cluster.Error == "" {
			examined.Clusters = append(examined.Clusters, cluster)
		}
		for _, object := range cluster.Objects {
			actions[object.Action]++
		}
	}
	summary := fmt.Sprintf("In %s, %s will go and %d will stay.\n",
		Count(len(examined.Clusters), "member"),
		Count(actions[v1alpha1.ActionPrune], "object"),
		actions[v1alpha1.ActionRelease])
	return paragraphs(s.Diff(&examined), summary)
}

// Moves says what a member's maintenance takes of a Bundle to other members. It is empty if that is nothing.
func Moves(b *v1alpha1.Bundle, member string) string {
	entry := plan.Entry(&b.Status, member)
	switch {
	case entry == nil || b.DeletionTimestamp != nil:
		return ""
	case b.Spec.Placement.Count != nil:
		return "all of it, which is then deleted here"
	}
	var shares []string
	for _, share := range entry.Replicas {
		if share.Replicas > 0 {
			shares = append(shares, Count(int(share.Replicas), "replica")+" of "+share.Name)
		}
	}
	return strings.Join(shares, ", ")
}

// Drain shows what a member's maintenance moves, and what keeps running.
func (s Style) Drain(member string, bundles []*v1alpha1.Bundle) string {
	var rows [][]cell
	staying := 0
	for _, b := range bundles {
		if moves := Moves(b, member); moves != "" {
			rows = append(rows, []cell{plain(hub.RefTo(b).Kind()), plain(b.Namespace), plain(b.Name), {moves, Busy}})
		} else if plan.Entry(&b.Status, member) != nil {
			staying++
		}
	}
	summary := fmt.Sprintf("%s will move from %s, and %d will keep running there.\n",
		Count(len(rows), "Bundle"), member, staying)
	return paragraphs(s.table([]string{"KIND", "NAMESPACE", "NAME", "MOVES"}, rows), summary)
}
