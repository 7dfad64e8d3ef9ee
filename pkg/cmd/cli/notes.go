package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// placementWait is how long apply waits for a new Bundle to have a member whose notes it can show.
const placementWait = 3 * time.Second

// showNotes prints what the charts of a member's preview have to say.
func (e *env) showNotes(cluster v1alpha1.ClusterPreview) {
	for _, notes := range cluster.Notes {
		text := strings.NewReplacer("\r\n", "\n", "\t", "    ").Replace(notes.Text)
		e.say("Notes of chart %s in %s:\n%s", message.Clean(notes.Chart), cluster.Name, message.Escape(text))
	}
}

// showNotesOf prints the notes of a Bundle's charts, as they are in one of its members. The Bundle has been stored by
// now, so it is no error if they cannot be had, as for a caller who may not preview.
func (a *applyVerb) showNotesOf(ctx context.Context, b *v1alpha1.Bundle) {
	member := a.someMember(ctx, hub.RefTo(b))
	if member == "" {
		return
	}
	preview, err := a.reviewOf(b, b.Status.Revision)(ctx, member)
	if err == nil && len(preview.Clusters) > 0 {
		a.showNotes(preview.Clusters[0])
	}
}

// someMember returns a member that a Bundle is placed on and that answers, or "".
func (a *applyVerb) someMember(ctx context.Context, ref hub.Ref) (member string) {
	ctx, cancel := context.WithTimeout(ctx, placementWait)
	defer cancel()
	answers := func(c v1alpha1.ClusterStatus) bool {
		return c.Placement == v1alpha1.PlacementPlaced && c.State != v1alpha1.StateUnknown
	}
	// After an error there is no member, which is all that the caller needs to know.
	_ = a.hub.Follow(ctx, ref, func(b *v1alpha1.Bundle) bool {
		if i := slices.IndexFunc(b.Status.Clusters, answers); i >= 0 {
			member = b.Status.Clusters[i].Name
		}
		return len(b.Status.Clusters) > 0 || view.Holds(b, v1alpha1.ConditionStalled)
	}, func(error) {})
	return member
}
