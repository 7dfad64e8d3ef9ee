package view

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/manifest/drift"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/plan/changepolicy"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Waits reports whether all that a Bundle has left to do waits for a person or for its time.
func Waits(b *v1alpha1.Bundle) bool {
	return b.Status.ObservedGeneration >= b.Generation && plan.WaitsAtGate(&b.Status)
}

// StageWaits reports whether a stage waits for approval.
func StageWaits(b *v1alpha1.Bundle) bool {
	return b.Status.Rollout != nil && b.Status.Rollout.Phase == v1alpha1.RolloutAwaitingApproval
}

// Awaited is some members that wait for their owners to approve the same.
type Awaited struct {
	Gate    v1alpha1.GateStatus
	Members []string
}

// RevisionToPreview returns the revision whose preview shows what the members wait for.
func (a Awaited) RevisionToPreview(b *v1alpha1.Bundle) int64 {
	if a.Gate.Changes.Removal {
		// What a removal deletes depends on no revision, and a namespace that is being deleted has lost its revisions.
		return b.Status.Revision
	}
	return a.Gate.Revision
}

// AwaitedApprovals returns the members that wait for their owners' approval, grouped by what waits.
func AwaitedApprovals(b *v1alpha1.Bundle) []Awaited {
	return groupByGate(b, func(c *v1alpha1.ClusterStatus) bool {
		return c.Gate != nil && c.Gate.Reason == v1alpha1.ReasonAwaitingMemberApproval
	})
}

// ApprovalsFor groups some members by what they have to approve. For one at whose gate nothing waits yet,
// that is a revision alone.
func ApprovalsFor(b *v1alpha1.Bundle, members []string) []Awaited {
	named := sets.New(members...)
	groups := groupByGate(b, func(c *v1alpha1.ClusterStatus) bool {
		return named.Has(c.Name) && c.Gate != nil && c.Gate.ID != ""
	})
	for _, group := range groups {
		named.Delete(group.Members...)
	}
	if named.Len() > 0 {
		alone := v1alpha1.GateStatus{Revision: b.Status.Revision, Changes: v1alpha1.GateChanges{Revision: true}}
		groups = append(groups, Awaited{Gate: alone, Members: sets.List(named)})
	}
	return groups
}

func groupByGate(b *v1alpha1.Bundle, wanted func(*v1alpha1.ClusterStatus) bool) (groups []Awaited) {
	for _, c := range b.Status.Clusters {
		if !wanted(&c) {
			continue
		}
		i := slices.IndexFunc(groups, func(group Awaited) bool {
			gate := &group.Gate
			return gate.ID == c.Gate.ID && gate.Revision == c.Gate.Revision && gate.Changes == c.Gate.Changes
		})
		if i < 0 {
			i = len(groups)
			groups = append(groups, Awaited{Gate: *c.Gate})
		}
		groups[i].Members = append(groups[i].Members, c.Name)
	}
	return groups
}

// WithWaitingSettings returns those of some members at whose gates a change of the Bundle's settings waits.
func WithWaitingSettings(b *v1alpha1.Bundle, members []string) (waiting []string) {
	for _, member := range members {
		if len(settingsLines(b, member)) > 0 {
			waiting = append(waiting, member)
		}
	}
	return waiting
}

// SettingsDiff shows how the settings that wait at gates differ from those that the members have.
func (s Style) SettingsDiff(b *v1alpha1.Bundle, members []string) string {
	var texts []string
	byText := map[string][]string{}
	for _, name := range members {
		var text strings.Builder
		for _, line := range settingsLines(b, name) {
			fmt.Fprintf(&text, "    %s\n", s.Paint(lineTones[line[0]], oneLine(line)))
		}
		if text.Len() == 0 {
			continue
		}
		if byText[text.String()] == nil {
			texts = append(texts, text.String())
		}
		byText[text.String()] = append(byText[text.String()], name)
	}
	var blocks []string
	for _, text := range texts {
		blocks = append(blocks, s.Paint(Strong, "The Bundle's settings in "+strings.Join(byText[text], ", "))+"\n"+text)
	}
	return paragraphs(blocks...)
}

// settingsLines shows how the settings that wait at a member's gate differ from those that it has.
func settingsLines(b *v1alpha1.Bundle, member string) []string {
	entry := plan.Entry(&b.Status, member)
	if entry == nil || entry.Gate == nil {
		return nil
	}
	terms := plan.TermsOf(&b.Status, entry)
	if terms == nil || terms.Settings == nil {
		return nil
	}
	return fieldLines(drift.Changes(asMap(terms.Settings), asMap(plan.SettingsOf(b)), nil))
}

// GateText says why a change waits at a member's gate, briefly enough for a cell.
// It does not use the member's message, because a status that has many messages leaves them out.
func GateText(g *v1alpha1.GateStatus) string {
	return fmt.Sprintf("%s: %s, as the member %s", g.Reason, changepolicy.Waiting(g), changepolicy.Describe(g, ""))
}

// SoakEnd returns when the soak of the current stage ends, or zero.
func SoakEnd(b *v1alpha1.Bundle) time.Time {
	rollout := b.Status.Rollout
	isSoaking := rollout.Phase == v1alpha1.RolloutSoaking && rollout.SoakStartedAt != nil
	if !isSoaking || b.Spec.Rollout == nil {
		return time.Time{}
	}
	for _, stage := range b.Spec.Rollout.Stages {
		if stage.Name == rollout.Stage && stage.Soak != nil {
			return rollout.SoakStartedAt.Add(stage.Soak.Duration)
		}
	}
	return time.Time{}
}

func (s Style) checks(b *v1alpha1.Bundle) string {
	if b.Status.Rollout == nil {
		return ""
	}
	tones := map[v1alpha1.CheckVerdict]Tone{
		v1alpha1.CheckPassed:  Good,
		v1alpha1.CheckFailed:  Bad,
		v1alpha1.CheckUnknown: Busy,
	}
	var rows [][]cell
	for _, c := range b.Status.Rollout.Checks {
		rows = append(rows, []cell{
			plain(c.Name),
			plain(c.Cluster),
			{string(c.Verdict), tones[c.Verdict]},
			plain(c.Value),
			unlessZero(int64(c.Failures)),
			plain(c.Message),
		})
	}
	return s.table([]string{"CHECK", "MEMBER", "VERDICT", "VALUE", "FAILURES", "REASON"}, rows)
}

// EmergencyLine says who declared an emergency for the latest revision, if anybody did.
func EmergencyLine(b *v1alpha1.Bundle) string {
	if !plan.InEmergency(&b.Status, b.Status.Revision) {
		return ""
	}
	e := b.Status.Emergency
	at := e.Time.UTC().Format(time.RFC3339)
	line := fmt.Sprintf("Emergency: %s let revision %d pass all gates at %s: %s", e.User, e.Revision, at, e.Reason)
	return oneLine(line) + "\n"
}

// Changes sums up what a member's owner asks of a change.
func Changes(policy *v1alpha1.ChangePolicy) string {
	if policy == nil {
		return ""
	}
	var asked []string
	if policy.Approval {
		asked = append(asked, "approval")
	}
	if n := len(policy.Windows); n > 0 {
		asked = append(asked, Count(n, "window"))
	}
	if n := len(policy.Freezes); n > 0 {
		asked = append(asked, Count(n, "freeze"))
	}
	text := strings.Join(asked, ", ")
	for _, change := range policy.Allow {
		text += "; allows " + string(change)
	}
	if policy.Except != nil {
		text += "; with exceptions"
	}
	return strings.TrimPrefix(text, "; ")
}
