package apply

import (
	"slices"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/pkg/worker/prepare"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// maxConcealed bounds the refusals of one sync that are searched for chart values. A result names fewer objects.
const maxConcealed = 2 * maxObjects

// conceal takes out of findings and events what the readers of a status may not see: the names and keys that charts
// have made from secrets, and the chart values that a member quotes when it refuses an object.
func conceal(charts []prepare.Chart, findings []finding, events []assignment.Event) {
	if len(charts) == 0 || len(findings)+len(events) == 0 {
		return
	}
	concealValues(charts, findings)
	secret := secretTextsOf(charts)
	if len(secret) == 0 {
		return
	}
	var pairs []string
	for _, text := range secret {
		pairs = append(pairs, text, message.Hidden)
	}
	hide := strings.NewReplacer(pairs...).Replace
	for i := range findings {
		f := &findings[i]
		f.message = hide(f.message)
		f.advice = hide(f.advice)
		parts := []*string{&f.id.Namespace, &f.id.Name}
		if !manifest.BuiltIn(f.id.GroupKind()) {
			parts = append(parts, &f.id.Group, &f.id.Kind)
		}
		for _, part := range parts {
			if slices.Contains(secret, *part) {
				*part = message.Hidden
			}
		}
	}
	for i := range events {
		events[i].Message = hide(events[i].Message)
	}
}

// secretTextsOf returns the longest first. It passes over a chart that has only drawn values, as for a Job's name,
// and over one that does not render with stand-ins, of which nothing could be named.
func secretTextsOf(charts []prepare.Chart) (texts []string) {
	for _, c := range charts {
		if !c.SawSecrets || c.Shown == nil {
			continue
		}
		for _, document := range c.Documents {
			texts = append(texts, document.Origin.SecretTexts...)
		}
	}
	slices.SortStableFunc(texts, func(a, b string) int { return len(b) - len(a) })
	return texts
}

func concealValues(charts []prepare.Chart, findings []finding) {
	var refusals []*finding
	for i := range findings {
		if findings[i].reason == v1alpha1.ReasonRefused {
			refusals = append(refusals, &findings[i])
		}
	}
	if len(refusals) == 0 {
		return
	}
	var values []any
	for _, c := range charts {
		// Both were encoded here, and only a packed chart has defaults.
		given, _ := manifest.DecodeValue(c.Values)
		defaults, _ := manifest.DecodeValue(c.Defaults)
		values = append(values, given, defaults)
	}
	slices.SortFunc(refusals, func(a, b *finding) int { return a.id.Compare(b.id) })
	for i, f := range refusals {
		if i < maxConcealed {
			f.message = message.Conceal(f.message, values...)
		} else {
			f.message = "the member refuses it"
		}
	}
}
