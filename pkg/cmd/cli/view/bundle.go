package view

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Bundle shows a Bundle's members, each object that is not Ready, and what the user can do.
func (s Style) Bundle(b *v1alpha1.Bundle) string {
	verdict := OfBundle(b)
	head := fmt.Sprintf("%s is %s: revision %d, %s\n", s.Paint(Strong, hub.RefTo(b).String()), s.Paint(verdict.Tone, verdict.Word), b.Status.Revision, tally(b))
	// That message goes on to repeat the exclusions, which have lines of their own below.
	if verdict.Reason == v1alpha1.ReasonNotPlaced && len(b.Status.Excluded) > 0 {
		verdict.Message, _, _ = strings.Cut(verdict.Message, "; ")
	}
	if why := verdict.Why(); why != "" {
		head += why + "\n"
	}
	if rollout := rolloutLine(b); rollout != "" {
		head += "Rollout: " + rollout + "\n"
	}
	head += EmergencyLine(b)
	var excluded string
	for _, exclusion := range b.Status.Excluded {
		excluded += ExclusionLine(exclusion) + "\n"
	}
	return paragraphs(head, s.members(b), s.checks(b), s.objects(b), excluded, s.NextSteps(b))
}

// Progress sums up in one line how far a Bundle has come.
func (s Style) Progress(b *v1alpha1.Bundle) string {
	line := tally(b)
	if rollout := rolloutLine(b); rollout != "" {
		line += "; rollout " + rollout
	}
	for _, cluster := range b.Status.Clusters {
		if len(cluster.Objects) > 0 {
			return line + s.Paint(Faint, oneLine(fmt.Sprintf("; waiting for %s in %s", objectName(cluster.Objects[0].ObjectReference), cluster.Name)))
		}
	}
	return line
}

func tally(b *v1alpha1.Bundle) string {
	summary := b.Status.Summary
	if summary.Placed == 0 {
		return "placed on no member"
	}
	return fmt.Sprintf("applied in %d and ready in %d of %s", summary.Applied, summary.Ready, Count(int(summary.Placed), "member"))
}

func rolloutLine(b *v1alpha1.Bundle) string {
	rollout := b.Status.Rollout
	if rollout == nil || rollout.Phase == "" || rollout.Phase == v1alpha1.RolloutComplete {
		return ""
	}
	line := string(rollout.Phase)
	if rollout.Stage != "" {
		line += " at stage " + rollout.Stage
	}
	if end := SoakEnd(b); !end.IsZero() {
		line += " until " + end.UTC().Format(time.RFC3339)
	}
	if rollout.Message != "" && !strings.Contains(OfBundle(b).Message, rollout.Message) {
		line += ": " + oneLine(rollout.Message)
	}
	return line
}

// ExclusionLine says which members were left out, and why.
func ExclusionLine(exclusion v1alpha1.Exclusion) string {
	who := strings.Join(exclusion.Clusters, ", ")
	if more := int(exclusion.Count) - len(exclusion.Clusters); more > 0 {
		who += fmt.Sprintf(" and %d more", more)
	}
	return oneLine(fmt.Sprintf("Left out %s (%s): %s", who, exclusion.Reason, exclusion.Message))
}

var deliveryHeader = []string{"STATE", "REVISION", "STAGE", "PLACEMENT", "REPLICAS", "REASON"}

// delivery returns the cells under deliveryHeader for one Bundle in one member.
func delivery(cluster v1alpha1.ClusterStatus) []cell {
	var placement cell
	if cluster.Placement != v1alpha1.PlacementPlaced {
		placement = cell{string(cluster.Placement), Busy}
	} else if cluster.Maintenance != "" {
		placement = cell{"Maintenance", Busy}
	}
	var shares []string
	for _, share := range cluster.Replicas {
		text := fmt.Sprintf("%s=%d", share.Name, share.Replicas)
		if share.MaxReplicas != nil {
			text += fmt.Sprintf("..%d", *share.MaxReplicas)
		}
		shares = append(shares, text)
	}
	reason := cluster.Reason
	// Where there are objects, the message repeats the first of them.
	if len(cluster.Objects) == 0 {
		reason = explained(cluster.Reason, cluster.Message)
	}
	if g := cluster.Gate; g != nil && cluster.Reason != g.Reason {
		reason = strings.TrimPrefix(reason+"; "+GateText(g), "; ")
	} else if g != nil && cluster.Message == "" {
		reason = GateText(g)
	}
	return []cell{stateCell(cluster.State), unlessZero(cluster.Revision), plain(cluster.Stage), placement, plain(Names(shares)), plain(reason)}
}

func (s Style) members(b *v1alpha1.Bundle) string {
	var rows [][]cell
	for _, cluster := range b.Status.Clusters {
		rows = append(rows, append([]cell{plain(cluster.Name)}, delivery(cluster)...))
	}
	return s.table(append([]string{"MEMBER"}, deliveryHeader...), rows)
}

// objects names each fault once, with all the members that have it.
func (s Style) objects(b *v1alpha1.Bundle) string {
	var faults []v1alpha1.ObjectStatus
	members := map[v1alpha1.ObjectStatus][]string{}
	for _, cluster := range b.Status.Clusters {
		for _, object := range cluster.Objects {
			if members[object] == nil {
				faults = append(faults, object)
			}
			members[object] = append(members[object], cluster.Name)
		}
	}
	var text strings.Builder
	for _, object := range faults {
		text.WriteString(s.fault(object, "in "+Names(members[object])))
	}
	return text.String()
}

func (s Style) fault(object v1alpha1.ObjectStatus, where string) string {
	state := stateCell(object.State)
	return fmt.Sprintf("%s: %s %s\n  %s\n", oneLine(objectName(object.ObjectReference)), s.Paint(state.tone, state.text), where,
		oneLine(explained(object.Reason, object.Message)))
}

// NextSteps says what the user can do about a Bundle, with the commands.
func (s Style) NextSteps(b *v1alpha1.Bundle) string {
	var text strings.Builder
	suggest := func(purpose, verb, flags string) {
		if slices.Contains(s.Denied, verb) {
			purpose += ", ask somebody who may " + verb + " to run"
		}
		fmt.Fprintf(&text, "To %s:\n  %s %s %s%s\n", purpose, s.Program, verb, hub.RefTo(b).Args(), flags)
	}
	if b.Spec.Suspend {
		if b.Annotations[v1alpha1.AnnotationRestore] == v1alpha1.RestoreAwaitingResume {
			text.WriteString("It is back from a backup or an older copy of the hub's data, and the members may have moved on.\n")
		}
		suggest("see what resuming would change", "diff", "")
		suggest("resume", "resume", "")
	}
	if held := Held(b); len(held) > 0 {
		suggest("withdraw it from "+Count(len(held), "member"), "approve", " --withdrawals "+strings.Join(held, ","))
	}
	if PrunesHeld(b) {
		suggest("see all that would be deleted", "diff", "")
		suggest("let it be deleted", "approve", fmt.Sprintf(" --prunes --revision %d", b.Status.Revision))
	}
	if rollout := b.Status.Rollout; rollout != nil {
		stage := fmt.Sprintf(" --stage %s --revision %d", rollout.Stage, rollout.Revision)
		switch {
		case rollout.Phase == v1alpha1.RolloutAwaitingApproval:
			suggest("let the stage begin", "approve", stage)
		case rollout.Phase == v1alpha1.RolloutBlocked && rollout.Reason != v1alpha1.ReasonEmptyStage && rollout.Reason != v1alpha1.ReasonPrunesHeld && rollout.Reason != v1alpha1.ReasonStatusTooLarge,
			rollout.Phase == v1alpha1.RolloutWaiting && rollout.Reason == v1alpha1.ReasonMaintenance:
			suggest("go on without the members that block the stage", "approve", stage)
		case rollout.Phase == v1alpha1.RolloutPaused && b.Status.LastGoodRevision > 0:
			suggest(fmt.Sprintf("return to revision %d", b.Status.LastGoodRevision), "rollback", "")
		}
	}
	text.WriteString(s.gateSteps(b))
	if i := slices.IndexFunc(b.Status.Clusters, func(c v1alpha1.ClusterStatus) bool {
		return c.Reason == v1alpha1.ReasonNotReady || c.Reason == v1alpha1.ReasonUnhealthy || c.Reason == v1alpha1.ReasonHookFailed
	}); i >= 0 {
		suggest("see its pods and their Events", "tree", " --member "+b.Status.Clusters[i].Name)
	}
	if slices.ContainsFunc(b.Status.Clusters, func(c v1alpha1.ClusterStatus) bool { return c.Reason == v1alpha1.ReasonAlreadyExists }) {
		text.WriteString("To take over objects that already exist, apply again with --adopt.\n")
	}
	for _, exclusion := range b.Status.Excluded {
		if exclusion.Reason == v1alpha1.ReasonTenantNotAdmitted && len(exclusion.Clusters) > 0 {
			who := ""
			if slices.Contains(s.Denied, "join") {
				who = ", ask the fleet's administrator to run"
			}
			fmt.Fprintf(&text, "To admit the namespace to a member%s:\n  %s join %s --member-context CONTEXT --tenant %s\n", who, s.Program, exclusion.Clusters[0], b.Namespace)
		}
	}
	return text.String()
}
