package view

import (
	"fmt"
	"strings"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Bundle shows a Bundle's members, each object that is not Ready, and what the user can do.
func (s Style) Bundle(b *v1alpha1.Bundle) string {
	verdict := OfBundle(b)
	name := s.Paint(Strong, hub.RefTo(b).String())
	word := s.Paint(verdict.Tone, verdict.Word)
	head := fmt.Sprintf("%s is %s: revision %d, %s\n", name, word, b.Status.Revision, tally(b))
	// The message of this reason goes on to repeat the exclusions, which have lines of their own below.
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
	return paragraphs(
		head, s.sources(b), s.versions(b), s.members(b), s.checks(b), s.objects(b), excluded, s.NextSteps(b),
	)
}

// Progress sums up in one line how far a Bundle has come.
func (s Style) Progress(b *v1alpha1.Bundle) string {
	line := tally(b)
	if rollout := rolloutLine(b); rollout != "" {
		line += "; rollout " + rollout
	}
	for _, cluster := range b.Status.Clusters {
		if len(cluster.Objects) > 0 {
			object := objectName(cluster.Objects[0].ObjectReference)
			return line + s.Paint(Faint, oneLine(fmt.Sprintf("; waiting for %s in %s", object, cluster.Name)))
		}
	}
	return line
}

func tally(b *v1alpha1.Bundle) string {
	summary := b.Status.Summary
	if summary.Placed == 0 && len(b.Spec.Sources) > 0 && len(b.Status.SourcePins) == 0 {
		return "not placed until its sources yield objects"
	}
	// A placement that yields no member stalls the Bundle. Without a stall, the hub has yet to place it.
	if summary.Placed == 0 && b.DeletionTimestamp == nil && !Holds(b, v1alpha1.ConditionStalled) {
		return "not placed yet"
	}
	if summary.Placed == 0 {
		return "placed on no member"
	}
	members := Count(int(summary.Placed), "member")
	return fmt.Sprintf("applied in %d and ready in %d of %s", summary.Applied, summary.Ready, members)
}

func rolloutLine(b *v1alpha1.Bundle) string {
	rollout := LatestRollout(b)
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
func delivery(b *v1alpha1.Bundle, cluster v1alpha1.ClusterStatus) []cell {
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
		if share.Detail != nil && share.Detail.Kept != nil {
			text += fmt.Sprintf(" (still runs %d)", share.Detail.Kept.Replicas)
		}
		shares = append(shares, text)
	}
	if len(cluster.Objects) > 0 {
		// The message repeats the first of the objects, which are listed below the table.
		cluster.Message = ""
	}
	return []cell{
		stateCell(cluster.State),
		unlessZero(cluster.Revision),
		plain(cluster.Stage),
		placement,
		plain(Names(shares)),
		plain(CauseIn(b, &cluster)),
	}
}

func (s Style) members(b *v1alpha1.Bundle) string {
	var rows [][]cell
	for _, cluster := range b.Status.Clusters {
		rows = append(rows, append([]cell{plain(cluster.Name)}, delivery(b, cluster)...))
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
	name := oneLine(objectName(object.ObjectReference))
	why := oneLine(explained(object.Reason, object.Message))
	return fmt.Sprintf("%s: %s %s\n  %s\n", name, s.Paint(state.tone, state.text), where, why)
}
