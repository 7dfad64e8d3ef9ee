package cli

import (
	"context"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// announceReplacement says what a cluster gets that takes over the name of a member.
func (j *joinVerb) announceReplacement(ctx context.Context, name string) {
	bundles, err := j.hub.AllBundles(ctx)
	if err != nil {
		j.warn("all that %s had will be installed afresh, and that cannot be listed: %v", name, err)
		return
	}
	if text := installedAfresh(name, bundles); text != "" {
		j.say("%s", text)
	}
}

// installedAfresh lists the Bundles that are placed on a member, or returns "" if there are none.
func installedAfresh(member string, bundles []*v1alpha1.Bundle) string {
	var lines []string
	hasCharts := false
	for _, b := range bundles {
		entry := plan.Entry(&b.Status, member)
		if entry == nil || entry.Placement != v1alpha1.PlacementPlaced {
			continue
		}
		line := "  " + hub.RefTo(b).String()
		for _, c := range b.Spec.Charts {
			line += ", chart " + c.Name
			hasCharts = true
		}
		lines = append(lines, line)
	}
	if len(lines) == 0 {
		return ""
	}
	text := member + " is now another cluster. Unless that has them already, these are installed afresh:\n" +
		strings.Join(lines, "\n") + "\nJobs run again, and volumes begin empty."
	if hasCharts {
		text += " Charts run their install hooks, and draw new passwords and certificates."
	}
	return text
}
