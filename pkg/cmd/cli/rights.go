package cli

import (
	"context"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// styleFor returns the style with the verbs filled in that the user may not run on a Bundle.
// The style needs them for the commands that it suggests.
func (e *env) styleFor(ctx context.Context, style view.Style, ref hub.Ref) view.Style {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	rights := map[string]authorizationv1.ResourceAttributes{
		"join":     {Verb: "update", Group: v1alpha1.GroupName, Resource: "memberclusters"},
		"resume":   ref.Right("patch", ""),
		"approve":  ref.Right("create", "approve"),
		"rollback": ref.Right("create", "rollback"),
	}
	for verb, right := range rights {
		if e.hub.Denies(ctx, right) {
			style.Denied = append(style.Denied, verb)
		}
	}
	return style
}
