package helm

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
)

// maxParts bounds the calls that get a render of their own.
const maxParts = 48

// addParts gives places to the calls that have no key of a Secret to themselves, as when a password is made of two
// draws. Such a call's place is its position among those of the key. Codes cannot tell which calls those are,
// so each gets one more render.
func (s *search) addParts(layout *chart.Layout, calls []probedCall, changes map[fieldAt]chart.RenderSet) error {
	sharing := s.maySharePlaces(layout, calls, changes)
	if len(sharing) > maxParts {
		return nil
	}
	keysOf := map[string][]fieldAt{}
	sitesIn := map[fieldAt][]string{}
	for _, site := range sharing {
		fields, err := s.changedFields(map[string]bool{site: true})
		if err != nil {
			return err
		}
		for _, at := range slices.SortedFunc(slices.Values(fields), compareFields) {
			if s.field(at).inSecret {
				keysOf[site] = append(keysOf[site], at)
				sitesIn[at] = append(sitesIn[at], site)
			}
		}
	}
	for site, keys := range keysOf {
		// A key with more parts may list all accounts, and says less about whose the call is.
		fewest := math.MaxInt
		for _, at := range keys {
			fewest = min(fewest, len(sitesIn[at]))
		}
		landing := chart.Landing{Code: layout.Landings[site].Code}
		for _, at := range keys {
			if len(sitesIn[at]) == fewest {
				part := s.part(at, slices.Index(sitesIn[at], site))
				layout.Changes[part.ID] |= changes[at]
				landing.Own = append(landing.Own, part)
			}
		}
		layout.Landings[site] = landing
	}
	return nil
}

// maySharePlaces returns the sites of the calls that have no key of their own, and may have a part in one.
func (s *search) maySharePlaces(
	layout *chart.Layout, calls []probedCall, changes map[fieldAt]chart.RenderSet,
) (sites []string) {
	keys := slices.DeleteFunc(slices.Collect(maps.Keys(changes)), func(at fieldAt) bool { return !s.field(at).inSecret })
	for _, call := range calls {
		landing := layout.Landings[call.site]
		mayShare := slices.ContainsFunc(keys, func(at fieldAt) bool { return changes[at]&landing.Code == landing.Code })
		if mayShare && !isInSecret(landing) && !chart.IsTime(call.function) {
			sites = append(sites, call.site)
		}
	}
	return sites
}

func isInSecret(landing chart.Landing) bool { return len(landing.Own) > 0 && landing.Own[0].InSecret }

// part returns the place of one of the draws in a key. The first has the key's own ID, so that it stays where it is
// when it is joined by others.
func (s *search) part(at fieldAt, index int) chart.Place {
	place := s.place(at, "")
	place.Shared = true
	place.Label = fmt.Sprintf("part %d of %s", index+1, place.Label)
	if index > 0 {
		place.ID = fmt.Sprintf("%s/%d", place.ID, index)
	}
	return place
}
