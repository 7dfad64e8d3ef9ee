package release

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/template"
)

// aliases keeps an adoption from restarting pods. Helm draws anew each time that it includes a template, so a checksum
// of a Secret that it left in a pod template is one that no render gives again.
// If no Secret changes, that checksum stays.
func (r *Renderer) aliases(
	ctx context.Context, in *template.ChartInput, documents []chart.Document,
) (map[string]string, error) {
	aliases, err := r.findAliases(ctx, in, documents)
	if err != nil && quotes(err.Error(), documents) {
		return nil, errors.New("reading one of its objects fails; " + Withheld)
	}
	return aliases, err
}

func (r *Renderer) findAliases(
	ctx context.Context, in *template.ChartInput, documents []chart.Document,
) (map[string]string, error) {
	const annotations = "spec.template.metadata.annotations"
	live, err := r.readSecrets(ctx, in, documents)
	if err != nil {
		return nil, err
	}
	for at, value := range secretValues(documents, in.Namespace) {
		if had := live[at].Value; had != "" && had != value {
			return nil, nil
		}
	}
	aliases := map[string]string{}
	for _, document := range documents {
		id := idOf(document, in.Namespace)
		if len(document.Origin.Confidential) == 0 || !manifest.Rolls(id.GroupKind()) || !r.mayRead(id) {
			continue
		}
		var live *member.Object
		resource, err := r.Cluster.Resolve(ctx, id.GroupKind(), "")
		if err == nil {
			live, err = r.handle(resource, id.Namespace, id.Name).Get(ctx)
		}
		if err != nil && !errors.Is(err, member.ErrNotServed) {
			return nil, fmt.Errorf("reading %s: %w", id, err)
		} else if live == nil {
			continue
		}
		current := gjson.Get(live.Raw, annotations).Map()
		for key, value := range gjson.GetBytes(document.JSON, annotations).Map() {
			pointer := manifest.Pointer{"spec", "template", "metadata", "annotations", key}.String()
			was := current[key].Str
			if was != "" && was != value.Str && slices.Contains(document.Origin.Confidential, pointer) {
				aliases[value.Str] = was
			}
		}
	}
	return aliases, nil
}
