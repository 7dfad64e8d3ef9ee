package plan

import (
	"errors"
	"fmt"
	"slices"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// ErrOwnChange is the refusal of an approval by an author.
var ErrOwnChange = errors.New("somebody else has to approve it")

// CheckNotAuthor returns an error if the user has had a hand in what is to be let into a member.
func CheckNotAuthor(status *v1alpha1.BundleStatus, entry *v1alpha1.ClusterStatus, user string, revision int64) error {
	if askedForMove(status, entry, user) {
		return fmt.Errorf("user %q asked for the rebalance: %w", user, ErrOwnChange)
	}
	i := slices.IndexFunc(status.Authors, func(author v1alpha1.Author) bool { return author.User == user })
	if i < 0 {
		return nil
	}
	author := status.Authors[i]
	// If no other revision waits, the author of the present one still counts. That one chose the host objects.
	if author.Revision > min(entry.Revision, revision-1) {
		return fmt.Errorf("user %q wrote revision %d: %w", user, author.Revision, ErrOwnChange)
	}
	terms := TermsOf(status, entry)
	if terms == nil || author.Generation > terms.Generation {
		const changed = "user %q has changed or deleted it since the last time that nothing waited for %s: %w"
		return fmt.Errorf(changed, user, entry.Name, ErrOwnChange)
	}
	return nil
}
