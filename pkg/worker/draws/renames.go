package draws

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
)

// Doubt is a change of which the hub cannot tell whether a value is to go along.
type Doubt struct {
	// Gained name the places that would get a value, and Lost those whose values would be dropped.
	// A name is empty if it is secret.
	Gained, Lost []string
	// Unclear is true if values were to be kept, and it cannot be told which goes where.
	Unclear bool
}

// findMerger finds a call that lands in the places of two values, of which it can keep only one.
func (m *matcher) findMerger(calls []chart.Call) *Doubt {
	if m.Keep || m.New {
		return nil
	}
	for _, call := range calls {
		var labels []string
		for _, key := range m.candidates(call) {
			draw := m.Had[key]
			if !draw.Home.Gone && !draw.Derived() && m.belongsTo(draw, call) {
				labels = append(labels, draw.Home.Label)
			}
		}
		if len(labels) > 1 {
			return &Doubt{Gained: []string{m.labelOf(call)}, Lost: labels[1:]}
		}
	}
	return nil
}

func (m *matcher) labelOf(call chart.Call) string { return m.ownPlaces(call)[0].Label }

// maxRenames bounds the pairs of a lost and a new place among which the right ones are looked for.
const maxRenames = 400

// rename is a call with new places, and the key of a draw that may be the same one under its old name.
type rename struct {
	call chart.Call
	key  string
}

// settleRenames sees to the calls whose places are new. Each gets a new value, unless another has just lost its place.
func (m *matcher) settleRenames(gained []chart.Call) *Doubt {
	for _, call := range gained {
		m.bySite[call.Site] = chart.Draw{}
	}
	if m.New {
		return nil
	}
	lost := slices.DeleteFunc(slices.Clone(m.keys), func(key string) bool { return !m.isLost(key) })
	var possible []rename
	for _, call := range gained {
		for _, key := range lost {
			if len(possible) <= maxRenames && mayBeSame(m.Had[key], call) {
				possible = append(possible, rename{call, key})
			}
		}
	}
	for m.Keep && len(possible) <= maxRenames {
		certain := slices.IndexFunc(possible, func(r rename) bool { return m.isCertain(r, possible) })
		if certain < 0 {
			break
		}
		r := possible[certain]
		m.give(r.call, r.key, m.Had[r.key].Home.Places)
		possible = slices.DeleteFunc(possible, r.competesWith)
	}
	return m.doubtAbout(possible)
}

// doubtAbout returns nil if there is nothing to doubt. It names all places, because one answer covers them all.
func (m *matcher) doubtAbout(possible []rename) *Doubt {
	if len(possible) == 0 {
		return nil
	}
	doubt := &Doubt{Unclear: m.Keep}
	named := map[string]bool{}
	for _, r := range possible {
		if !named[r.call.Site] {
			doubt.Gained = append(doubt.Gained, m.labelOf(r.call))
		}
		if !named[r.key] {
			doubt.Lost = append(doubt.Lost, m.Had[r.key].Home.Label)
		}
		named[r.call.Site] = true
		named[r.key] = true
	}
	slices.Sort(doubt.Lost)
	return doubt
}

func (r rename) competesWith(other rename) bool {
	return r.key == other.key || r.call.Site == other.call.Site
}

// isLost reports whether a draw that cannot be made again loses a place with this change, and no call has it.
func (m *matcher) isLost(key string) bool {
	draw := m.Had[key]
	places := draw.Home.Places
	if len(places) > 1 && places[0] == unknownPlace {
		// It has been found in a Secret, and nothing shows that it has had other places.
		places = places[1:]
	}
	return !m.taken.Has(key) && !draw.Derived() && !draw.Home.Gone && m.lacksOneOf(places)
}

// mayBeSame reports whether a call could be the one that made a draw, in an earlier version or with other values.
func mayBeSame(draw chart.Draw, call chart.Call) bool {
	sameSort := draw.Function == call.Draw.Function || chart.IsText(draw.Function) && chart.IsText(call.Draw.Function)
	mayBeOfFile := draw.Home.File == call.File || draw.IsLegacy()
	wasCopied := draw.Function == chart.Copied && chart.IsText(call.Draw.Function)
	return wasCopied || draw.Call == call.Draw.Call || sameSort && mayBeOfFile
}

// isCertain reports whether a rename has no rival, or its two names share a word that no rival has.
// The order of the calls proves nothing, because a list may have been reordered too.
func (m *matcher) isCertain(r rename, all []rename) bool {
	if draw := m.Had[r.key]; draw.Function == chart.Copied && !m.areTexts(draw, r.call) {
		return false
	}
	shared := wordsOf(m.Had[r.key].Home.Label)
	newWords := wordsOf(m.labelOf(r.call))
	shared = slices.DeleteFunc(shared, func(word string) bool { return !slices.Contains(newWords, word) })
	hasRival := false
	for _, other := range all {
		var rival string
		switch {
		case other.key == r.key && other.call.Site != r.call.Site:
			rival = m.labelOf(other.call)
		case other.key != r.key && other.call.Site == r.call.Site:
			// One whose name is secret could have any word.
			rival = cmp.Or(m.Had[other.key].Home.Label, strings.Join(shared, " "))
		default:
			continue
		}
		hasRival = true
		rivalWords := wordsOf(rival)
		shared = slices.DeleteFunc(shared, func(word string) bool { return slices.Contains(rivalWords, word) })
	}
	return !hasRival || len(shared) > 0
}

func wordsOf(text string) []string {
	return strings.FieldsFunc(text, func(c rune) bool { return !unicode.IsLetter(c) && !unicode.IsDigit(c) })
}

// KeepsAllWords reports whether a value only gains something, as a list of accounts does that gets another.
func KeepsAllWords(before, after string) bool {
	kept := map[string]bool{}
	for _, word := range wordsOf(after) {
		kept[word] = true
	}
	had := wordsOf(before)
	return len(had) > 0 && !slices.ContainsFunc(had, func(word string) bool { return !kept[word] })
}
