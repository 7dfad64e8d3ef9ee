package draws

import (
	"bytes"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
)

// Change is a chart that gets a new input. The calls of its render have taken their draws by key, for now.
type Change struct {
	Render
	// Had are the draws in the record.
	Had chart.Draws
	// Live has what the member's Secrets have at the places that the chart renders, by their IDs.
	Live map[string]Live
	// Upgrade is true if an install, an upgrade or a rollback begins.
	Upgrade bool
	// Keep and New are a person's answer to a Doubt. At most one is true.
	Keep, New bool
}

// Live is one value of a Secret in the member.
type Live struct {
	Value string
	// Trusted is true if the Bundle has the Secret, or may adopt it.
	Trusted bool
}

// Assignment says which call gets which draw. Its fields are for chart.Request.
type Assignment struct {
	// BySite has the calls that are known by their places, and those that are to be drawn anew.
	BySite map[string]chart.Draw
	// ByKey are the draws that the other calls may take.
	ByKey chart.Draws
}

// Match gives each call the value that its places have had. It returns a doubt if only a person can tell.
func Match(change Change) (Assignment, *Doubt) {
	m := &matcher{Change: change, bySite: map[string]chart.Draw{}, taken: sets.New[string]()}
	m.Had = m.withLegacyHomes()
	m.keys = slices.Sorted(maps.Keys(m.Had))
	m.byPlace = map[string][]string{}
	m.placedTexts = sets.New[string]()
	for _, key := range m.keys {
		draw := m.Had[key]
		for _, place := range slices.Concat(draw.Home.Places, draw.Home.Former) {
			m.byPlace[place] = append(m.byPlace[place], key)
		}
		if len(draw.Home.Places) > 0 && chart.IsText(draw.Function) {
			m.placedTexts.Insert(draw.Text())
		}
	}

	var open []chart.Call
	for _, call := range m.Calls {
		switch {
		case m.Upgrade && m.Layout.Of(call.Site).Anew:
			m.bySite[call.Site] = chart.Draw{}
		case len(m.ownPlaces(call)) > 0:
			open = append(open, call)
		}
	}
	if doubt := m.findMerger(open); doubt != nil {
		return Assignment{}, doubt
	}
	// Each step settles some calls, and leaves the others to weaker evidence.
	open = slices.DeleteFunc(open, m.takeByPlace)
	open = slices.DeleteFunc(open, m.takeByFormerPlace)
	open = slices.DeleteFunc(open, m.takeLive)
	open = slices.DeleteFunc(open, m.leaveToKey)
	if doubt := m.settleRenames(open); doubt != nil {
		return Assignment{}, doubt
	}
	return Assignment{BySite: m.bySite, ByKey: m.forOtherCalls()}, nil
}

// Fits reports whether some calls, which took their draws by key, have got what the assignment gives them.
// Another render would then change nothing.
func (a Assignment) Fits(calls []chart.Call) bool {
	for _, call := range calls {
		wanted, assigned := a.BySite[call.Site]
		if !assigned {
			wanted = a.ByKey[call.Key]
		}
		isNew := wanted.Value == nil
		sameHistory := slices.Equal(wanted.Home.Former, call.Draw.Home.Former)
		if isNew != call.Fresh || !isNew && (!bytes.Equal(wanted.Value, call.Draw.Value) || !sameHistory) {
			return false
		}
	}
	return true
}

// matcher is one call of Match.
type matcher struct {
	Change
	// keys are those of Had, sorted, and taken those whose draws have gone to a call.
	keys   []string
	taken  sets.Set[string]
	bySite map[string]chart.Draw
	// byPlace has the keys of the draws that have a place, or had it before a rename. placedTexts has their values.
	byPlace     map[string][]string
	placedTexts sets.Set[string]
}

// candidates returns the keys of the draws that have, or have had, one of a call's places, and are not taken.
func (m *matcher) candidates(call chart.Call) []string {
	keys := sets.New[string]()
	for _, place := range m.ownPlaces(call) {
		keys.Insert(m.byPlace[place.ID]...)
	}
	return sets.List(keys.Difference(m.taken))
}

// give hands a draw of the record to a call. If the call is now of another function, the value may not suit it.
func (m *matcher) give(call chart.Call, key string, former []string) {
	m.taken.Insert(key)
	draw := m.Had[key]
	draw.Home.Former = former
	areTexts := m.areTexts(draw, call)
	switch {
	case draw.Function != call.Draw.Function && (!areTexts || !m.Keep):
		draw = chart.Draw{}
	case areTexts:
		// A password stays though the chart now asks for another length.
		draw.Call = ""
	}
	m.bySite[call.Site] = draw
}

// areTexts reports whether a draw and a call are both of texts, so that the call could print the draw.
func (m *matcher) areTexts(draw chart.Draw, call chart.Call) bool {
	if draw.Function == chart.Copied {
		return m.ownPlaces(call)[0].Form == chart.Plain && harmless.MatchString(draw.Text())
	}
	return chart.IsText(draw.Function) && chart.IsText(call.Draw.Function)
}

// belongsTo reports whether a draw has landed where a call does, with no sign that it is another account's.
func (m *matcher) belongsTo(draw chart.Draw, call chart.Call) bool {
	own, had := idsOf(m.ownPlaces(call)), draw.Home.Places
	if !overlap(own, had) {
		return false
	}
	// The chart may still copy the value to such a place, by looking it up.
	standsElsewhere := slices.ContainsFunc(had, func(place string) bool {
		return m.has(place) && !m.Layout.MayLandIn(call.Site, place)
	})
	// The place that stays may be one that lists all accounts, and had only one so far.
	mayBeAnother := m.lacksOneOf(had) && !sets.New(had...).HasAll(own...)
	return !standsElsewhere && !mayBeAnother
}

func (m *matcher) takeByPlace(call chart.Call) bool {
	found := ""
	for _, key := range m.candidates(call) {
		isBetter := found == "" || m.Had[found].Home.Gone && !m.Had[key].Home.Gone
		if isBetter && m.belongsTo(m.Had[key], call) {
			found = key
		}
	}
	if found == "" {
		return false
	}
	draw := m.Had[found]
	m.give(call, found, draw.Home.Former)
	// While no call had the draw, the place may have been given another value. That is not to be replaced in silence.
	isStale := draw.Home.Idle && m.hasOtherValue(call, draw) || draw.Function == chart.Copied
	if isStale && !m.takeLive(call) {
		m.bySite[call.Site] = chart.Draw{}
	}
	return true
}

// hasOtherValue reports whether the member has all of a call's keys, and none of them with a draw in it.
func (m *matcher) hasOtherValue(call chart.Call, draw chart.Draw) bool {
	return !slices.ContainsFunc(m.ownPlaces(call), func(place chart.Place) bool {
		live := m.Live[place.Field].Value
		return live == "" || Holds(live, draw.Text())
	})
}

// takeByFormerPlace lets a rollback undo a rename.
func (m *matcher) takeByFormerPlace(call chart.Call) bool {
	own := idsOf(m.ownPlaces(call))
	for _, key := range m.candidates(call) {
		home := m.Had[key].Home
		goesBack := overlap(own, home.Former) && m.lacksOneOf(home.Places) && !m.lacksOneOf(home.Former)
		if goesBack {
			m.give(call, key, home.Places)
			return true
		}
	}
	return false
}

// leaveToKey is for a call whose draw has had no place of its own so far, though the member may well have it.
func (m *matcher) leaveToKey(call chart.Call) bool {
	draw, known := m.Had[call.Key]
	if !known || len(draw.Home.Places) > 0 {
		return false
	}
	if draw.IsLegacy() || !m.ownPlaces(call)[0].InSecret {
		return !m.isNewToMember(call)
	}
	// The draw may have been overruled so far, by a value that it must not replace in silence.
	return !m.isNewToMember(call) && !m.hasOtherValue(call, draw)
}

// isNewToMember reports whether a call lands in keys of Secrets, of which the member has none.
func (m *matcher) isNewToMember(call chart.Call) bool {
	own := m.ownPlaces(call)
	isThere := func(place chart.Place) bool { return m.Live[place.Field].Value != "" }
	return len(own) > 0 && own[0].InSecret && !slices.ContainsFunc(own, isThere)
}

// forOtherCalls returns the draws that calls with no place of their own may take by their keys. Such a call gets no
// value that belongs to a place, unless it now shares that place.
func (m *matcher) forOtherCalls() chart.Draws {
	byKey := chart.Draws{}
	for key, draw := range m.Had {
		if len(draw.Home.Places) == 0 && !m.taken.Has(key) {
			byKey[key] = draw
		}
	}
	for _, call := range m.Calls {
		draw := m.Had[call.Key]
		shares := func(place string) bool { return m.Layout.MayLandIn(call.Site, place) }
		if !m.taken.Has(call.Key) && slices.ContainsFunc(draw.Home.Places, shares) {
			byKey[call.Key] = draw
		}
	}
	return byKey
}
