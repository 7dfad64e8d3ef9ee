package ui

import (
	"context"
	"slices"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// maxOwnersAsked bounds the members of one approval whose rights are asked for one by one.
const maxOwnersAsked = 20

type (
	userKey         struct{}
	ownedMembersKey struct{}
)

// allows returns what the host has said of a right.
func (s *Server) allows(ctx context.Context, right authorizationv1.ResourceAttributes) reading[bool] {
	return ask(ctx, s.readings, question[bool]{
		key:  right,
		life: rightsInterval,
		read: func(ctx context.Context) (bool, error) { return s.Hub.Allows(ctx, right) },
	})
}

// may reports whether the host has said that the user has all of some rights.
func (s *Server) may(ctx context.Context, rights ...authorizationv1.ResourceAttributes) bool {
	for _, right := range rights {
		if !s.allows(ctx, right).Value {
			return false
		}
	}
	return true
}

// lacks reports whether the host has said that the user does not have a right.
func (s *Server) lacks(ctx context.Context, right authorizationv1.ResourceAttributes) bool {
	answer := s.allows(ctx, right)
	return answer.Known && !answer.Value
}

// user returns the user's name, or "" while that is not known.
func (s *Server) user(ctx context.Context) string {
	return ask(ctx, s.readings, question[string]{key: userKey{}, life: time.Hour, read: s.Hub.User}).Value
}

// owned returns those of some members that the user may approve for.
func (s *Server) owned(ctx context.Context, members []string) []string {
	owns := func(name string) bool {
		return s.may(ctx, authorizationv1.ResourceAttributes{
			Verb: v1alpha1.VerbApprove, Group: v1alpha1.GroupName, Resource: memberClusters, Name: name,
		})
	}
	// A right that names no member is one for all members.
	if owns("") {
		return members
	}
	named := ask(ctx, s.readings, question[[]string]{
		key:  ownedMembersKey{},
		life: rightsInterval,
		read: func(ctx context.Context) ([]string, error) {
			return s.Hub.NamesGranted(ctx, v1alpha1.VerbApprove, memberClusters, "")
		},
	})
	var owned []string
	for i, member := range members {
		// The host can name what its roles grant, but not what another authorizer does.
		worthAsking := i < maxOwnersAsked || slices.Contains(named.Value, member)
		if worthAsking && owns(member) {
			owned = append(owned, member)
		}
	}
	return owned
}

// styleFor returns the style in which the CLI would suggest commands to this user.
func (s *Server) styleFor(ctx context.Context, ref hub.Ref) view.Style {
	style := view.Style{Program: s.Program}
	for verb, right := range ref.RightsOfVerbs() {
		if s.lacks(ctx, right) {
			style.Denied = append(style.Denied, verb)
		}
	}
	return style
}
