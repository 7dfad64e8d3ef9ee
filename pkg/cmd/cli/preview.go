package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// previewFunc asks the server for a preview in one member or, if member is empty, in all.
type previewFunc func(ctx context.Context, member string) (*v1alpha1.Preview, error)

// previewsOf returns what posts a request that the package hub has made.
func (e *env) previewsOf(request *v1alpha1.Bundle) previewFunc {
	return func(ctx context.Context, member string) (*v1alpha1.Preview, error) {
		posted := *request
		if member != "" {
			posted.Annotations = maps.Clone(request.Annotations)
			metav1.SetMetaDataAnnotation(&posted.ObjectMeta, v1alpha1.AnnotationPreviewMember, member)
		}
		preview, err := e.hub.Preview(ctx, &posted)
		return preview, e.sent.explain(err)
	}
}

// previewsOfEdit returns what previews a Bundle with the spec that it has.
func (e *env) previewsOfEdit(b *v1alpha1.Bundle) previewFunc { return e.previewsOf(hub.EditRequest(b)) }

// wholePreview asks about one member or, with none, about all. The server examines only so many
// members for so long, so each one that it did not examine is then asked about on its own.
func wholePreview(ctx context.Context, member string, ask previewFunc) (*v1alpha1.Preview, error) {
	preview, err := ask(ctx, member)
	if err != nil {
		return nil, err
	}
	if member != "" {
		cluster, err := previewOf(preview, member)
		cluster.Rendered = nil
		preview.Clusters = []v1alpha1.ClusterPreview{cluster}
		return preview, err
	}
	var truncated atomic.Bool
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelPreviews)
	for i, cluster := range preview.Clusters {
		if cluster.Error == "" || len(preview.Clusters) == 1 {
			continue
		}
		group.Go(func() error {
			one, err := wholePreview(ctx, cluster.Name, ask)
			if err != nil {
				return fmt.Errorf("examining %s: %w", cluster.Name, err)
			}
			preview.Clusters[i] = one.Clusters[0]
			if len(one.Bundles) > 0 {
				// Only one member is the host.
				preview.Bundles = one.Bundles
			}
			if one.Truncated {
				truncated.Store(true)
			}
			return nil
		})
	}
	err = group.Wait()
	preview.Truncated = preview.Truncated || truncated.Load()
	return preview, err
}

// failureOf returns an error if a preview does not show that all members would take the change.
func failureOf(preview *v1alpha1.Preview) error {
	var unexamined []string
	for _, cluster := range preview.Clusters {
		if cluster.Error != "" {
			unexamined = append(unexamined, message.Clean(cluster.Name+": "+cluster.Error))
		}
	}
	if refusals := view.Refusals(preview); len(refusals) > 0 {
		return fmt.Errorf("this would be refused:\n%s", listed(refusals))
	}
	if len(unexamined) > 0 {
		members := view.Count(len(unexamined), "member")
		return fmt.Errorf("%s could not be examined:\n%s", members, listed(unexamined))
	}
	return nil
}

// previewOf picks one member from a preview, or says why it is not there.
func previewOf(preview *v1alpha1.Preview, member string) (v1alpha1.ClusterPreview, error) {
	for _, cluster := range preview.Clusters {
		if cluster.Name == member {
			return cluster, nil
		}
	}
	if caveats := view.Caveats(preview); len(caveats) > 0 {
		return v1alpha1.ClusterPreview{}, errors.New(listed(caveats))
	}
	return v1alpha1.ClusterPreview{}, fmt.Errorf("%s is not placed on %s", preview.Name, member)
}
