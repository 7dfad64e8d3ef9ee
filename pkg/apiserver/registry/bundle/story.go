package bundle

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// maxMembersInEvent is how many members the message of an event names.
const maxMembersInEvent = 10

// tell adds what the caller has done to the story of one of a Bundle's revisions.
func tell(ctx context.Context, b *v1alpha1.Bundle, event v1alpha1.RevisionEvent) {
	if caller, known := request.UserFrom(ctx); known {
		event.User = caller.GetName()
	}
	event.Time = metav1.Now()
	plan.AddEvent(&b.Status, event)
}

// eventOfApproval says in words what an approval allows.
func eventOfApproval(b *v1alpha1.Bundle, approval *v1alpha1.Approval) v1alpha1.RevisionEvent {
	event := v1alpha1.RevisionEvent{Revision: approval.Revision, Type: v1alpha1.EventApproved, Stage: approval.Stage}
	if approval.Revision == 0 {
		event.Revision = b.Status.Revision
	}
	switch {
	case approval.Emergency != "":
		event.Type = v1alpha1.EventEmergency
		event.Message = approval.Emergency
	case len(approval.Withdrawals) > 0:
		event.Message = "the withdrawal from " + message.First(approval.Withdrawals, maxMembersInEvent)
	case approval.Prunes:
		event.Message = fmt.Sprintf("deleting up to %d objects in a member", b.Status.PruneApproval.Objects)
	case approval.Draws == v1alpha1.DrawsKeep:
		event.Message = "keeping random values under new names"
	case approval.Draws == v1alpha1.DrawsNew:
		event.Message = "drawing new random values"
	case approval.LostRecord:
		event.Message = "going on without lost records"
	case len(approval.Clusters) > 0:
		event.Message = "for " + message.First(approval.Clusters, maxMembersInEvent)
	}
	if approval.Stage == "" {
		return event
	}
	for _, given := range b.Status.Rollout.Approvals {
		if given.Stage == approval.Stage && len(given.Skipped) > 0 {
			event.Message = "without " + message.First(given.Skipped, maxMembersInEvent)
		}
	}
	return event
}
