package cli

import (
	"context"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
)

// styleFor returns the style with the verbs filled in that the user may not run on a Bundle.
// The style needs them for the commands that it suggests.
func (e *env) styleFor(ctx context.Context, style view.Style, ref hub.Ref) view.Style {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	for verb, right := range ref.RightsOfVerbs() {
		if e.hub.Denies(ctx, right) {
			style.Denied = append(style.Denied, verb)
		}
	}
	return style
}
