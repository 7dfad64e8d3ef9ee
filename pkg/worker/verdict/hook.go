package verdict

import (
	"fmt"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// StillRuns returns what status says of a hook that a later change waits for.
func StillRuns(id manifest.ID) string {
	return fmt.Sprintf("it still runs, and is awaited; to end it, run `kubectl delete %s %s -n %s` in the member",
		strings.ToLower(id.Kind), id.Name, id.Namespace)
}

func awaitEnd(hook *Live) Verdict { return wait(v1alpha1.ReasonWaitingForHook, StillRuns(hook.ID)) }

// replaceHook cuts no migration short.
func replaceHook(c Case) Verdict {
	if c.Policy.Awaits(c.Live) {
		return awaitEnd(c.Live)
	}
	return do(ReplaceHook)
}

// decideHook decides on a hook that is due. Its manifest has a mark of the event that it runs for, so an object with
// the same hash was created for this event, and any other is left from an earlier one.
func decideHook(c Case) Verdict {
	switch {
	case c.Facts.HookFailed:
		return do(DiscardHook)
	case c.Live == nil:
		return do(Create)
	case c.Facts.AlsoListed:
		// The Bundle has the object anyway, and it must not be deleted for the hook's sake.
		return do(Skip)
	case c.Live.Terminating:
		return terminating
	case c.Live.Held:
		return held
	case !c.owned():
		return decideForeignHook(c).onForeign()
	case c.Live.Hash == c.Manifest.Hash:
		return do(AwaitHook).onOurs(c.Known.With(c.Live))
	case c.hookIsReplaced():
		return replaceHook(c).onOurs(c.Known)
	}
	return decideListed(c)
}

// decideForeignHook lets nothing be deleted that is not ours, but what Helm left of a hook.
func decideForeignHook(c Case) Verdict {
	claimed := claim(c)
	switch {
	case !allows(claimed):
		return claimed
	case !c.hookIsReplaced():
		return decideForeign(c)
	case c.Facts.LeftByHelm == nil:
		return do(AskLeftByHelm)
	case *c.Facts.LeftByHelm:
		return replaceHook(c)
	}
	return decideForeign(c)
}

// hookIsReplaced reports whether the object that has a hook's name is to be deleted first.
// Otherwise the hook is applied over it.
func (c Case) hookIsReplaced() bool {
	if c.Manifest.RunsToEnd() {
		return true
	}
	return c.Manifest.Hook().DeleteBefore && !Protected(c.Live.ID, c.Live.Prune, false)
}
