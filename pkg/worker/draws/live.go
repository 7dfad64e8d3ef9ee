package draws

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"regexp"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
)

// This file learns from the member's Secrets what the record does not say.

// unknownPlace stands for those that a draw of the second release may have had, and that the chart no longer renders.
// It comes first among the places.
const unknownPlace = "?"

// harmless matches the texts that a template can print with no quotes. Any other could let whoever writes a Secret
// in the member add to the chart's objects.
var harmless = regexp.MustCompile(`^[A-Za-z0-9+/=][A-Za-z0-9+/=._-]*$`)

// maxLiveBytes bounds a text that is taken from a Secret, because the record has to hold it.
const maxLiveBytes = 4 << 10

// liveText returns the text that a call would have to draw for the member to keep its value, or "".
func (m *matcher) liveText(call chart.Call) string {
	for _, place := range m.ownPlaces(call) {
		live := m.Live[place.Field]
		text := live.Value
		if place.Form == chart.Encoded {
			text = base64.StdEncoding.EncodeToString([]byte(live.Value))
		}
		if live.Trusted && place.Form != chart.Mixed && len(text) <= maxLiveBytes && harmless.MatchString(text) {
			return text
		}
	}
	return ""
}

// takeLive has a call keep a value that came from elsewhere: from Helm, from values, or from a record that is lost.
func (m *matcher) takeLive(call chart.Call) bool {
	text := m.liveText(call)
	// A value of other places would make them equal to this one, where Helm's are not.
	if text == "" || m.placedTexts.Has(text) && !m.Keep {
		return false
	}
	value, _ := json.Marshal(text) // A string always encodes.
	m.bySite[call.Site] = chart.Draw{Function: call.Draw.Function, Value: value}
	return true
}

// withLegacyHomes returns the record's draws, with the places of those that were stored with none.
// That is needed only if the input changes before the hub has once rendered the chart as it was.
func (m *matcher) withLegacyHomes() chart.Draws {
	texts := map[string]string{}
	for key, draw := range m.Had {
		if draw.IsLegacy() && len(draw.Home.Places) == 0 && chart.IsText(draw.Function) {
			texts[key] = draw.Text()
		}
	}
	had := maps.Clone(m.Had)
	addPlace := func(key, place string) {
		draw := had[key]
		if len(draw.Home.Places) == 0 {
			draw.Home.Places = []string{unknownPlace}
		}
		if place != unknownPlace {
			draw.Home.Places = append(draw.Home.Places, place)
		}
		had[key] = draw
	}
	for place, live := range m.Live {
		var found []string
		for key, text := range texts {
			if Holds(live.Value, text) {
				found = append(found, key)
			}
		}
		if len(found) == 1 {
			addPlace(found[0], place)
		}
	}
	for _, call := range m.Calls {
		if draw, known := had[call.Key]; known && draw.IsLegacy() && m.isNewToMember(call) {
			addPlace(call.Key, unknownPlace)
		}
	}
	return had
}

// Holds reports whether the decoded value of a key is or contains a drawn text. A short text could be part of it
// by chance, and counts only as the whole.
func Holds(value, text string) bool {
	const shortest = 8
	if text == "" {
		return false
	}
	isWhole := value == text || base64.StdEncoding.EncodeToString([]byte(value)) == text
	return isWhole || len(text) >= shortest && strings.Contains(value, text)
}
