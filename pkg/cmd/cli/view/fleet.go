package view

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Fleet shows the members and the Bundles at a glance.
func (s Style) Fleet(members []v1alpha1.MemberCluster, bundles []*v1alpha1.Bundle) string {
	if len(members) == 0 && len(bundles) == 0 {
		if slices.Contains(s.Denied, "join") {
			return fmt.Sprintf("No Bundles to show. To deliver some manifests:\n"+
				"  %s apply NAME -n NAMESPACE -f FILE --all-clusters\n", s.Program)
		}
		return fmt.Sprintf("No members and no Bundles to show. To add a member:\n"+
			"  %s join NAME --member-context CONTEXT\n", s.Program)
	}
	var rows [][]cell
	for _, b := range bundles {
		verdict := OfBundle(b)
		var stage string
		if rollout := LatestRollout(b); rollout != nil && rollout.Phase != v1alpha1.RolloutComplete {
			stage = rollout.Stage
		}
		rows = append(rows, []cell{
			plain(hub.RefTo(b).Kind()),
			plain(b.Namespace),
			plain(b.Name),
			{verdict.Word, verdict.Tone},
			plain(ReadyMembers(b)),
			unlessZero(b.Status.Revision),
			plain(stage),
			plain(verdict.Reason),
		})
	}
	header := []string{"KIND", "NAMESPACE", "NAME", "STATUS", "READY", "REVISION", "STAGE", "REASON"}
	return paragraphs(s.memberTable(members, bundles), s.table(header, rows))
}

func (s Style) memberTable(members []v1alpha1.MemberCluster, bundles []*v1alpha1.Bundle) string {
	ready := ReadyBundles(slices.Values(bundles))
	var rows [][]cell
	var strays strings.Builder
	for _, member := range members {
		if owners := member.Status.UnknownOwners; len(owners) > 0 {
			fmt.Fprintf(&strays, "%s has objects of Bundles that this hub does not know, and leaves alone: %s\n",
				member.Name, oneLine(Names(owners)))
		}
		var taints []string
		for _, taint := range member.Spec.Taints {
			taints = append(taints, strings.TrimSuffix(taint.Key+"="+taint.Value, "=")+":"+string(taint.Effect))
		}
		verdict := OfMember(&member)
		rows = append(rows, []cell{
			plain(member.Name),
			{verdict.Word, verdict.Tone},
			plain(member.Status.KubernetesVersion),
			plain(member.Status.Nodes),
			plain(ready[member.Name]),
			plain(labels.Set(member.Labels).String()),
			plain(strings.Join(taints, ",")),
			plain(Changes(member.Spec.Changes)),
			plain(verdict.Why()),
		})
	}
	header := []string{"MEMBER", "STATUS", "VERSION", "NODES", "BUNDLES", "LABELS", "TAINTS", "GATES", "REASON"}
	return paragraphs(s.table(header, rows), strays.String())
}

// Member shows everything on one member. members holds that member, or nothing
// for a user who may not read it.
func (s Style) Member(name string, members []v1alpha1.MemberCluster, bundles []*v1alpha1.Bundle) string {
	var rows [][]cell
	var faults strings.Builder
	for _, b := range bundles {
		for _, cluster := range b.Status.Clusters {
			if cluster.Name != name {
				continue
			}
			bundle := []cell{plain(hub.RefTo(b).Kind()), plain(b.Namespace), plain(b.Name)}
			rows = append(rows, append(bundle, delivery(b, cluster)...))
			for _, object := range cluster.Objects {
				faults.WriteString(s.fault(object, "in "+hub.RefTo(b).String()))
			}
		}
	}
	table := s.table(append([]string{"KIND", "NAMESPACE", "NAME"}, deliveryHeader...), rows)
	if table == "" {
		table = "No Bundle is placed on " + name + ".\n"
	}
	return paragraphs(s.memberTable(members, bundles), table, faults.String())
}
