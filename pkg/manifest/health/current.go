package health

import (
	"slices"
	"strconv"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// observedGeneration returns the generation that an object's status describes, if it says so.
// Some kinds say it at the top, and others in each condition.
func observedGeneration(object map[string]any) (generation int64, said bool) {
	generation, said = observedIn(manifest.Map(object, "status"))
	if said {
		return generation, true
	}
	generation, said = observedIn(condition(object, "Ready"))
	if said {
		return generation, true
	}
	// A controller need not touch every condition again.
	for _, c := range manifest.Maps(object, "status", "conditions") {
		if observed, ok := observedIn(c); ok {
			generation = max(generation, observed)
			said = true
		}
	}
	return generation, said
}

func observedIn(holder map[string]any) (int64, bool) {
	if text, ok := holder["observedGeneration"].(string); ok {
		generation, err := strconv.ParseInt(text, 10, 64)
		return generation, err == nil
	}
	generation, ok := holder["observedGeneration"].(int64)
	return generation, ok
}

// judgeBehind is for an object whose status, as a whole, is not of its generation. Some controllers, such as Flux's,
// raise the number at the top only once they succeed. Until then, a current condition tells what is in their way.
func judgeBehind(object map[string]any, generation int64) Verdict {
	current := func(conditionType string) map[string]any {
		c := condition(object, conditionType)
		observed, said := observedIn(c)
		if said && observed == generation {
			return c
		}
		return nil
	}
	if stalled := current("Stalled"); stalled["status"] == "True" {
		return Verdict{State: Failed, Message: "Stalled is True: " + explain(stalled)}
	}
	ready := current("Ready")
	if ready != nil && ready["status"] != "True" {
		return progressing("Ready is %s: %s", ready["status"], explain(ready))
	}
	return progressing("its controller has not seen generation %d yet", generation)
}

// unreported reports whether nobody has written an object's status. What it has then are the defaults of its schema.
func unreported(object map[string]any) bool {
	if len(manifest.Map(object, "status")) == 0 {
		return true
	}
	managers := manifest.Maps(object, "metadata", "managedFields")
	wroteStatus := func(entry map[string]any) bool { return manifest.Map(entry, "fieldsV1", "f:status") != nil }
	return len(managers) > 0 && !slices.ContainsFunc(managers, wroteStatus)
}

// predatesApply reports whether a condition was last updated before Flotilla last changed the object.
// Both times come from the member's clock.
func predatesApply(object, condition map[string]any) bool {
	updated, err := time.Parse(time.RFC3339, manifest.Text(condition, "lastUpdateTime"))
	if err != nil {
		return false
	}
	return slices.ContainsFunc(manifest.Maps(object, "metadata", "managedFields"), func(entry map[string]any) bool {
		ours := entry["manager"] == v1alpha1.FieldManager && entry["operation"] == "Apply"
		applied, err := time.Parse(time.RFC3339, manifest.Text(entry, "time"))
		return ours && err == nil && !updated.After(applied)
	})
}
