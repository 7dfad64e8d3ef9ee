package sources

import (
	"context"
	"testing"

	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
)

// tagged is a repository in which each tag has a commit of the same name.
type tagged struct {
	checkout.Remote
	tags []string
}

func (r tagged) Resolve(_ context.Context, ref checkout.Ref) (checkout.Target, error) {
	highest, err := checkout.NewHighest(ref.Version)
	if err != nil {
		return checkout.Target{}, err
	}
	for _, tag := range r.tags {
		highest.Offer(tag)
	}
	tag, err := highest.Tag()
	return checkout.Target{ID: tag, Name: tag}, err
}

func TestAPromotedCommitHasATagInTheRangeAndNotBelowTheFloor(t *testing.T) {
	remote := tagged{tags: []string{"1.1.0", "1.2.0", "1.3.0", "2.0.0"}}
	for _, c := range []struct {
		commit, floor string
		passes        bool
	}{
		{commit: "1.1.0", passes: true},
		{commit: "2.0.0"},
		{commit: "untagged"},
		{commit: "1.3.0", floor: "1.2.0", passes: true},
		{commit: "1.1.0", floor: "1.2.0"},
	} {
		if err := findInRange(t.Context(), remote, "^1", c.commit, c.floor); (err == nil) != c.passes {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
