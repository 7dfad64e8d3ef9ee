package view

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// PromotionLine says what a Bundle has last taken from the one that it promotes from, and what waits. It may be empty.
func PromotionLine(b *v1alpha1.Bundle) string {
	from, promotes := artifact.UpstreamOf(b)
	if !promotes {
		return ""
	}
	line := "Promotes from " + from.String()
	status := cmp.Or(b.Status.Promotion, &v1alpha1.PromotionStatus{})
	if last := status.Last; last != nil {
		line += fmt.Sprintf("; took its revision %d", last.Offer.Revision)
		if last.User != "" {
			line += ", promoted by " + last.User
		}
	}
	if status.Refusal != "" {
		line += "; the last request was refused: " + status.Refusal
	}
	if status.Message != "" {
		line += "; " + status.Message
	}
	return oneLine(line)
}

// CanPromote reports whether something waits for a person to promote it.
func CanPromote(b *v1alpha1.Bundle) bool {
	status := b.Status.Promotion
	return status != nil && status.Requested == nil && status.Reason == v1alpha1.ReasonAwaitingPromotion
}

// promotionSteps says how to promote what waits.
func (s Style) promotionSteps(b *v1alpha1.Bundle) string {
	if !CanPromote(b) || b.Status.Promotion.Next == nil {
		return ""
	}
	flags := fmt.Sprintf(" --revision %d", b.Status.Promotion.Next.Revision)
	return s.suggest(b, "see the difference and promote", "promote", flags)
}

// PromotionSteps is promotionSteps for some Bundles.
func (s Style) PromotionSteps(bundles []*v1alpha1.Bundle) (text string) {
	const spelledOut = 5
	waiting := slices.DeleteFunc(slices.Clone(bundles), func(b *v1alpha1.Bundle) bool { return !CanPromote(b) })
	for _, b := range waiting[:min(len(waiting), spelledOut)] {
		text += fmt.Sprintf("  %s promote %s\n", s.Program, hub.RefTo(b).Args())
	}
	if text == "" {
		return ""
	}
	return "\nTo see the difference and promote:\n" + text
}

// VersionChange is what a promotion does to one source, image or chart. From is empty if it has nothing yet.
type VersionChange struct{ Kind, Name, From, To string }

// OfferChanges returns the commits and versions of an offer that a Bundle's latest revision does not have.
func OfferChanges(b *v1alpha1.Bundle, offer *v1alpha1.Offer) (changes []VersionChange) {
	for _, commit := range offer.Commits {
		has := artifact.EntryOf(&b.Status, commit.Source).Commit
		if has != commit.Commit {
			to := commitsLine([]Commit{commitOf(commit)})
			changes = append(changes, VersionChange{KindSource, commit.Source, ShortCommit(has), to})
		}
	}
	for _, entry := range artifact.Entries(&b.Spec.Content) {
		offered, has := entry.OfferedIn(offer), versionIn(b, entry, b.Status.Revision)
		if offered == nil || offered.Version == has.Version && offered.Digest == has.Digest {
			continue
		}
		change := VersionChange{string(entry.Kind), entry.Name, has.Version, offered.Version}
		if change.From == change.To {
			change.From += "@" + ShortCommit(has.Digest)
			change.To += "@" + ShortCommit(offered.Digest)
		}
		changes = append(changes, change)
	}
	return changes
}

// Offer shows what a promotion changes.
func (s Style) Offer(changes []VersionChange) string {
	var rows [][]cell
	for _, c := range changes {
		rows = append(rows, []cell{plain(c.Kind), plain(c.Name), plain(cmp.Or(c.From, "nothing")), plain(c.To)})
	}
	return s.table([]string{"KIND", "NAME", "FROM", "TO"}, rows)
}
