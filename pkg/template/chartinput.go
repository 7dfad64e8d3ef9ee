package template

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// ChartInput is what one chart is given in one member. It is the Task of that chart.
type ChartInput struct {
	Spec      *v1alpha1.Chart
	Namespace string
	// Archive is that of the member's version, which need not be the one in Spec.
	Archive chart.Archive
	// Values is a JSON object. StandInValues is the same, but for the texts of valuesFrom.
	Values, StandInValues json.RawMessage
	// Integers are those pointers of the spec that lead to a number in Values, sorted.
	Integers []string
	// Images stands for the tags and digests of spec.images. A new one is an upgrade of the chart, with its hooks.
	Images string
	// Omitted are the objects that the member does not get, whatever the chart renders. It is no part of the digest.
	Omitted Omitted
	// Declared is a digest of what the revision says of the chart. It is the same in all members with one version.
	Declared string
}

// Digest returns one of all that the input brings to a render. It must stay as it is: members' records hold it,
// and another would run every chart's upgrade hooks. So a field that was added later counts only when it is set.
func (in *ChartInput) Digest() string {
	text := fmt.Appendf(nil, "%s %s %q %s", in.Archive.Digest, in.Namespace, in.Spec.Reseed, in.Values)
	if in.Spec.Rerender != "" {
		text = fmt.Appendf(text, " rerender %q", in.Spec.Rerender)
	}
	if len(in.Integers) > 0 {
		text = fmt.Appendf(text, " integers %q", in.Integers)
	}
	if in.Images != "" {
		text = fmt.Appendf(text, " images %q", in.Images)
	}
	if in.Spec.SkipCRDs {
		text = append(text, " skipCRDs"...)
	}
	return fmt.Sprintf("%.16x", sha256.Sum256(text))
}

// Run has the chart rendered.
func (in *ChartInput) Run(ctx context.Context, render ChartRenderer) (Output, error) {
	documents, shown, err := render(ctx, in)
	return Output{From: "chart " + in.Spec.Name, Namespace: in.Namespace, Documents: documents, Shown: shown}, err
}
