package cli

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// ask previews a Bundle in one member or, with none, in all.
func (e *env) ask(ctx context.Context, b v1alpha1.Bundle, member string) (*v1alpha1.Preview, error) {
	// The status, and with it the resource version, changes all the time. That is no reason to refuse a preview.
	b.ResourceVersion = ""
	b.ManagedFields = nil
	b.Status = v1alpha1.BundleStatus{}
	if member != "" {
		b.ObjectMeta = *b.ObjectMeta.DeepCopy()
		metav1.SetMetaDataAnnotation(&b.ObjectMeta, v1alpha1.AnnotationPreviewMember, member)
	}
	preview, err := e.hub.Preview(ctx, &b)
	return preview, e.sent.explain(err)
}

// previewFunc asks the server for a preview in one member or, if member is empty, in all.
type previewFunc func(ctx context.Context, member string) (*v1alpha1.Preview, error)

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
