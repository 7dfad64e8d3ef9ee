package cli

import (
	"context"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// styleFor returns a style that knows which of the verbs that it may suggest for a Bundle the user may not run.
func (e *env) styleFor(ctx context.Context, style view.Style, ref hub.Ref) view.Style {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	for verb, right := range map[string]authorizationv1.ResourceAttributes{
		"join": {Verb: "update", Resource: "memberclusters"}, "resume": ref.Right("patch", ""),
		"approve": ref.Right("create", "approve"), "rollback": ref.Right("create", "rollback"),
	} {
		if right.Group = v1alpha1.GroupName; e.hub.Denies(ctx, right) {
			style.Denied = append(style.Denied, verb)
		}
	}
	return style
}
