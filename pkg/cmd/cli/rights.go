package cli

import (
	"context"
	"strings"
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
	onBundle := func(verb, subresource string) authorizationv1.ResourceAttributes {
		return authorizationv1.ResourceAttributes{Verb: verb, Resource: strings.ToLower(ref.Kind()) + "s", Subresource: subresource, Namespace: ref.Namespace, Name: ref.Name}
	}
	for verb, right := range map[string]authorizationv1.ResourceAttributes{
		"join": {Verb: "update", Resource: "memberclusters"}, "resume": onBundle("patch", ""),
		"approve": onBundle("create", "approve"), "rollback": onBundle("create", "rollback"),
	} {
		if right.Group = v1alpha1.GroupName; e.hub.Denies(ctx, right) {
			style.Denied = append(style.Denied, verb)
		}
	}
	return style
}
