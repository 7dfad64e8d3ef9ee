package helm

import (
	"slices"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// markAnew notes the calls that are there to make each upgrade differ from the last: a time, and a text in the name
// of a Job or a hook or in an annotation of pods. One that lands in a Secret too may be a password, and is left out.
func (s *search) markAnew(layout *chart.Layout, calls []probedCall, changes map[fieldAt]chart.RenderSet) error {
	var triggers, secrets []fieldAt
	for at := range changes {
		if s.field(at).inSecret {
			secrets = append(secrets, at)
		} else if s.isTrigger(at) {
			triggers = append(triggers, at)
		}
	}
	candidates := map[string]bool{}
	for _, call := range calls {
		landing := layout.Landings[call.site]
		triggered := slices.ContainsFunc(triggers, func(at fieldAt) bool {
			return changes[at]&landing.Code == landing.Code && holds(s.field(at), call)
		})
		if (triggered || chart.IsTime(call.function)) && !isInSecret(landing) {
			candidates[call.site] = true
		}
	}
	if len(candidates) > 0 && len(secrets) > 0 {
		// A key that several calls share may seem to have any other in it, so one more render has to tell.
		reached, err := s.changedFields(candidates)
		if err != nil {
			return err
		}
		secrets = slices.DeleteFunc(secrets, func(at fieldAt) bool { return !slices.Contains(reached, at) })
	}
	for site := range candidates {
		code := layout.Landings[site].Code
		if !slices.ContainsFunc(secrets, func(at fieldAt) bool { return changes[at]&code == code }) {
			layout.Landings[site] = chart.Landing{Code: code, Anew: true}
		}
	}
	return nil
}

// isTrigger reports whether a change of a field has a Job or a hook run, or pods restart.
func (s *search) isTrigger(at fieldAt) bool {
	object := s.object(at.objectAt)
	runs := object.id.GroupKind() == manifest.Job || object.hook != ""
	return runs && at.path == "/metadata/name" || strings.Contains(at.path, "/template/metadata/annotations/")
}
