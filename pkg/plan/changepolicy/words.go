package changepolicy

import (
	"fmt"
	"strings"
	"time"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Changes names what waits at a gate, as in "revision 3 and new settings".
func Changes(g *v1alpha1.GateStatus) string { return list(namesOf(g)) }

// Waiting is Changes with its verb.
func Waiting(g *v1alpha1.GateStatus) string {
	names := namesOf(g)
	if len(names) == 1 && !strings.HasSuffix(names[0], "s") {
		return names[0] + " waits"
	}
	return list(names) + " wait"
}

func namesOf(g *v1alpha1.GateStatus) (names []string) {
	add := func(waits bool, name string) {
		if waits {
			names = append(names, name)
		}
	}
	add(g.Changes.Revision || g.Changes == v1alpha1.GateChanges{}, fmt.Sprintf("revision %d", g.Revision))
	add(g.Changes.Settings, "new settings")
	add(g.Changes.HostValues, "new host values")
	add(g.Changes.Scaling, "new shares of replicas")
	add(g.Changes.Removal, "the removal")
	add(g.Changes.Restore, "the restored copy")
	return names
}

func list(names []string) string {
	last := len(names) - 1
	if last == 0 {
		return names[0]
	}
	return strings.Join(names[:last], ", ") + " and " + names[last]
}

// Describe says what a member waits for, in words that follow its name. detail is the Detail of a Closure.
func Describe(g *v1alpha1.GateStatus, detail string) string {
	until := ""
	if g.Until != nil {
		until = " until " + g.Until.UTC().Format(time.RFC3339)
	}
	switch g.Reason {
	case v1alpha1.ReasonMaintenance:
		return "is in maintenance, until `flotilla undrain`"
	case v1alpha1.ReasonFrozen:
		if detail != "" {
			detail = " (" + detail + ")"
		}
		return "is frozen" + detail + ", and takes no change" + until
	case v1alpha1.ReasonOutsideWindow:
		return "has no window open" + until
	}
	if until != "" {
		until = ", and then takes no change" + until
	}
	return "needs its owner's approval" + until
}
