package follow

import (
	"net/url"

	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
	"github.com/flotilla-dev/flotilla/pkg/artifact/sources"
	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/integration"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// One commit can move an object between two Bundles. The first must then not prune it before the second has resolved
// that commit. This file finds the Bundles that have not.

// line is a ref of a repository, however it is spelt and whatever the credentials.
type line struct {
	repository string
	ref        checkout.Ref
}

// lineOf takes the full name that the ref has been found to have, which may be empty.
func lineOf(address *url.URL, ref checkout.Ref, resolvedName string) line {
	switch {
	case ref.Branch != "":
		ref = checkout.Ref{Name: "refs/heads/" + ref.Branch}
	case resolvedName != "" && ref.Version == "":
		ref = checkout.Ref{Name: resolvedName}
	}
	return line{repository: integration.RepositoryName(address), ref: ref}
}

func (fd *feed) line() line { return lineOf(fd.grant.URL, fd.key.ref, fd.refName) }

func (s *subscription) line() line {
	if s.feed != nil {
		return s.feed.line()
	}
	address, err := url.Parse(s.URL)
	if err != nil {
		return line{}
	}
	return lineOf(address, sources.RefOf(s.Reading), "")
}

// nudgeTwins has the other feeds of a line poll at once, when one has found a new commit.
func (f *Follower) nudgeTwins(ahead *feed) {
	own := ahead.line()
	for _, fd := range f.feeds {
		if fd.target.ID != ahead.head.ID && fd.line() == own {
			fd.owed = fd.requestPoll(f.Clock.Now())
		}
	}
}

// isCurrent reports whether a Bundle is known to have resolved the newest commit of a source.
func (s *subscription) isCurrent() bool {
	fd := s.feed
	return fd != nil && fd.err == nil && fd.head != nil && fd.ended >= fd.owed && s.resolved == fd.head.ID
}

// Lagging returns the followers of each line on which not all have resolved the same commit.
func (f *Follower) Lagging() []assignment.Followers {
	f.mu.Lock()
	defer f.mu.Unlock()
	lines := map[line]*assignment.Followers{}
	for owner, b := range f.bundles {
		for _, s := range b.subscriptions {
			key := s.line()
			if lines[key] == nil {
				lines[key] = &assignment.Followers{Resolved: map[manifest.Owner]string{}}
			}
			followers := lines[key]
			_, listed := followers.Resolved[owner]
			if !listed || !s.isCurrent() {
				followers.Resolved[owner] = s.resolved
			}
			if !s.isCurrent() {
				followers.Behind = append(followers.Behind, owner)
			}
			if s.position.Paused {
				followers.Paused = append(followers.Paused, owner)
			}
		}
	}
	var lagging []assignment.Followers
	for _, followers := range lines {
		if len(followers.Behind) > 0 && len(followers.Resolved) > 1 {
			lagging = append(lagging, *followers)
		}
	}
	return lagging
}
