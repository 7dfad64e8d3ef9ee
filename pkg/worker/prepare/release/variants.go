package release

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/worker/record"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// This file learns from how a chart would render in other circumstances.

// renderVariant renders with stand-ins, as the chart is and with a change. Members share both renders.
// It returns no documents if either fails.
func (r *rendering) renderVariant(
	ctx context.Context, change func(*chart.Request),
) (present, variant []chart.Document, _ error) {
	request := withStandIns(*r.request, r.in)
	request.Answers = r.standInsFor(r.request.Answers)
	first, err := r.Runner.Render(ctx, r.Turn, r.in.Archive, request)
	if err != nil {
		return nil, nil, err
	}
	change(request)
	second, err := r.Runner.Render(ctx, r.Turn, r.in.Archive, request)
	if err != nil || first.Failure != nil || second.Failure != nil {
		return nil, nil, err
	}
	return first.Documents, second.Documents, nil
}

// markSetOnce finds the fields that the chart renders for an install and not for an upgrade. It leaves those to
// a controller, which Helm never fights with.
func (r *rendering) markSetOnce(ctx context.Context) error {
	if r.release.State.Event != record.Install || !r.output.TellsInstall {
		return nil
	}
	installed, upgraded, err := r.renderVariant(ctx, func(request *chart.Request) { request.Upgrade = true })
	if err != nil {
		return err
	}
	before, after := r.byID(installed), r.byID(upgraded)
	r.release.Documents = slices.Clone(r.release.Documents)
	for i := range r.release.Documents {
		document := &r.release.Documents[i]
		id := idOf(*document, r.in.Namespace)
		if document.Origin.Hook != nil || sameJSON(before[id].JSON, after[id].JSON) {
			continue
		}
		// What does not decode is refused when the template takes it in.
		first, _ := manifest.DecodeValue(before[id].JSON)
		later, _ := manifest.DecodeValue(after[id].JSON)
		if first != nil && later != nil {
			document.Origin.SetOnce = appendDropped(nil, first, later, nil)
		}
	}
	return nil
}

func (r *rendering) byID(documents []chart.Document) map[manifest.ID]chart.Document {
	byID := map[manifest.ID]chart.Document{}
	for _, document := range documents {
		byID[idOf(document, r.in.Namespace)] = document
	}
	return byID
}

// appendDropped adds the fields that one value has and a later one lacks. It stops at a list whose length changes.
func appendDropped(fields manifest.Fields, first, later any, at manifest.Pointer) manifest.Fields {
	if children, isMap := first.(map[string]any); isMap {
		laterChildren, _ := later.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(children)) {
			fields = appendDropped(fields, children[key], laterChildren[key], at.Child(key))
		}
		return fields
	}
	if first != nil && later == nil {
		return append(fields, at.String())
	}
	items, _ := first.([]any)
	laterItems, _ := later.([]any)
	for i := 0; i < len(items) && len(items) == len(laterItems); i++ {
		fields = appendDropped(fields, items[i], laterItems[i], at.Child(strconv.Itoa(i)))
	}
	return fields
}

// remarkOnCapabilities has status say so if the chart would render otherwise since the member's Kubernetes was
// upgraded. Nothing changes by itself, because that would pass by stages and gates.
func (r *rendering) remarkOnCapabilities(ctx context.Context) error {
	then := r.release.State.Capabilities
	if r.release.Remark.Reason != "" || sameMinorVersion(then.KubernetesVersion, r.KubernetesVersion) {
		return nil
	}
	now, err := r.Cluster.Capabilities(ctx, then)
	if err != nil {
		return err
	}
	present, variant, err := r.renderVariant(ctx, func(request *chart.Request) { request.Capabilities = now })
	alike := slices.EqualFunc(present, variant, func(a, b chart.Document) bool { return sameJSON(a.JSON, b.JSON) })
	if !alike {
		const text = "chart %s is rendered for Kubernetes %s, and would differ for %s, which the member has now. " +
			"To render it again, run `flotilla apply %s --rerender`"
		r.release.Remark = Remark{v1alpha1.ReasonCapabilitiesChanged, fmt.Sprintf(text,
			r.release.Name, then.KubernetesVersion, now.KubernetesVersion, r.Turn.Owner.Args())}
	}
	return err
}

// sameMinorVersion is true too if either version is unknown.
func sameMinorVersion(a, b string) bool {
	first, errFirst := version.ParseMajorMinor(a)
	second, errSecond := version.ParseMajorMinor(b)
	return errFirst != nil || errSecond != nil || first.EqualTo(second)
}
