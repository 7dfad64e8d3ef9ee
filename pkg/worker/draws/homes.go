package draws

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
)

// WithHomes returns what the record is to have after a render: the draws of its calls, each with where it lands,
// and those of the others that could be needed again. isSecret says whether a label must not be kept.
func WithHomes(had chart.Draws, r Render, isSecret func(label string) bool) chart.Draws {
	draws := chart.Draws{}
	used := sets.New[string]()
	for _, call := range r.Calls {
		draw := call.Draw
		draw.Home = chart.Home{Nowhere: chart.IsCertificate(draw.Function) && r.Layout.LandsNowhere(call.Site)}
		if own := r.ownPlaces(call); len(own) > 0 {
			draw.Home = chart.Home{
				Places: idsOf(own), Former: call.Draw.Home.Former, File: call.File,
				Hook: own[0].Hook, Shared: own[0].Shared,
			}
			if !isSecret(own[0].Label) {
				draw.Home.Label = own[0].Label
			}
		}
		draws[call.Key] = draw
		used.Insert(string(draw.Value))
	}
	for _, key := range slices.Sorted(maps.Keys(had)) {
		if used.Has(string(had[key].Value)) {
			continue
		}
		draw, worthKeeping := r.asIdle(had[key])
		_, keyIsTaken := draws[key]
		switch {
		case !worthKeeping:
		case !keyIsTaken:
			draws[key] = draw
		case len(draw.Home.Places) > 0:
			// Its place finds it, so any key will do that no call has.
			draws[fmt.Sprintf("%.12x", sha256.Sum256(draw.Value))] = draw
		}
	}
	return draws
}

// asIdle returns a draw that no call has any more. It is not worth keeping if others have taken all of its places.
func (r Render) asIdle(draw chart.Draw) (_ chart.Draw, worthKeeping bool) {
	home := &draw.Home
	if draw.IsLegacy() && len(home.Places) == 0 {
		home.Places = r.placesWith(draw.Text())
	}
	if len(home.Places) == 0 {
		// Only its order could find it again, and that could give it to another account. Legacy ones tell of reseeds.
		return draw, draw.IsLegacy() || draw.Derived() || chart.IsCertificate(draw.Function)
	}
	home.Places = slices.DeleteFunc(slices.Clone(home.Places), func(place string) bool {
		// The next draw that comes to a part of a key is another account's.
		key, _, _ := strings.Cut(place, "/")
		return r.Layout.HasDraws(key)
	})
	home.Idle = true
	home.Gone = r.lacksOneOf(home.Places)
	return draw, len(home.Places) > 0
}

// placesWith returns the keys of Secrets that the chart gives exactly a text, as it does with one that it looks up.
func (r Render) placesWith(text string) (places []string) {
	for place, value := range r.Secrets {
		if text != "" && value == text {
			places = append(places, place)
		}
	}
	slices.Sort(places)
	return places
}

// Copy is a value that a chart takes from a key of its own Secret, by looking that up.
type Copy struct{ Place, Label, Text string }

// WithCopies returns some draws with one more for each copy that none of them stands for.
// So a password that came with an adoption is not lost in silence either, if its key is renamed.
func WithCopies(had chart.Draws, copies []Copy) chart.Draws {
	draws := chart.Draws{}
	places, texts := sets.New[string](), sets.New[string]()
	for key, draw := range had {
		draws[key] = draw
		if draw.Function != chart.Copied {
			places.Insert(draw.Home.Places...)
			texts.Insert(draw.Text())
		}
	}
	for _, c := range copies {
		if !places.Has(c.Place) && !texts.Has(c.Text) && len(c.Text) <= maxLiveBytes {
			value, _ := json.Marshal(c.Text) // A string always encodes.
			home := chart.Home{Places: []string{c.Place}, Label: c.Label}
			draws[c.Place] = chart.Draw{Function: chart.Copied, Value: value, Home: home}
		}
	}
	return draws
}

// Reseeded returns what is left of some draws once the chart is to draw anew. No place may find them again. Those of
// the second release stay under their keys, because only they tell which reseed texts that release has had.
func Reseeded(had chart.Draws) chart.Draws {
	left := chart.Draws{}
	for key, draw := range had {
		if draw.IsLegacy() {
			left[key] = chart.Draw{Function: draw.Function, Value: draw.Value}
		}
	}
	return left
}
