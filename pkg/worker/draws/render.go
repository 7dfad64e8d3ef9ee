// Package draws decides which call of a chart gets which of the random values that a member's record has, and when
// a certificate among them is due. A value belongs to the place that it lands in, such as one key of one Secret.
//
// Say that a chart loops over the accounts ann and bob, and is now given eve and bob. The first call had ann's value,
// and has the same key as before, but its place is now eve's Secret. So Match does not give it that value. The second
// call lands in bob's Secret, and gets the draw whose home that is. Ann's draw has lost its place while eve's is new,
// which could be a rename, so Match returns a Doubt. Once a person has answered, WithHomes notes where each draw has
// landed. If eve is a new account, ann's draw stays in the record, idle, for a rollback to find.
//
// The package reads no clock and talks to no cluster.
package draws

import (
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
)

// Render is what is known of a chart with its new input.
type Render struct {
	Calls  []chart.Call
	Layout *chart.Layout
	// Secrets has the decoded value of each key of the chart's Secrets, by the ID of that place.
	Secrets map[string]string
}

// has reports whether the chart still renders a place.
func (r Render) has(place string) bool {
	_, inSecret := r.Secrets[place]
	return inSecret || r.Layout.HasDraws(place)
}

// lacksOneOf reports whether the chart no longer renders one of some places.
func (r Render) lacksOneOf(places []string) bool {
	return slices.ContainsFunc(places, func(place string) bool { return !r.has(place) })
}

// ownPlaces returns the places by which a call is known. It has none if it shares them all, or lands nowhere.
// A time is no account's, so it needs none.
func (r Render) ownPlaces(call chart.Call) []chart.Place {
	if chart.IsTime(call.Draw.Function) {
		return nil
	}
	return r.Layout.Of(call.Site).Own
}

func idsOf(places []chart.Place) []string {
	var ids []string
	for _, place := range places {
		ids = append(ids, place.ID)
	}
	return ids
}

func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(id string) bool { return slices.Contains(b, id) })
}
