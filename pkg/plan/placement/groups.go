package placement

import (
	"fmt"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Groups are compiled preferences.
type Groups []Selector

// NewGroups compiles preferences.
func NewGroups(preferences []v1alpha1.Preference) (Groups, error) {
	groups := make(Groups, len(preferences))
	for i := range preferences {
		var err error
		groups[i], err = NewSelector(preferences[i].MemberSelector)
		if err != nil {
			return nil, fmt.Errorf("preferences[%d]: %w", i, err)
		}
	}
	return groups, nil
}

// Of returns the index of the first group that has a member. For a member of none, it returns the number of groups.
func (g Groups) Of(m *Member) int {
	for i := range g {
		if g[i].Matches(m.Name, m.Labels) {
			return i
		}
	}
	return len(g)
}
