package cli

import (
	"context"
	"fmt"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// reviewOf returns what previews a stored Bundle with one of its revisions. That takes no right to write.
func (e *env) reviewOf(b *v1alpha1.Bundle, revision int64) previewFunc {
	return e.previewsOf(hub.ReviewRequest(b, revision))
}

// compareRenders gives each member of a preview the difference between two renders, in place of that with its objects.
func compareRenders(ctx context.Context, preview *v1alpha1.Preview, before, after previewFunc) error {
	for i := range preview.Clusters {
		cluster := &preview.Clusters[i]
		if cluster.Change == v1alpha1.PlacementLose {
			*cluster = v1alpha1.ClusterPreview{Name: cluster.Name, Change: v1alpha1.PlacementKeep}
			continue
		}
		from, err := renderedFor(ctx, cluster.Name, before)
		if err != nil {
			return err
		}
		to, err := renderedFor(ctx, cluster.Name, after)
		if err != nil {
			return err
		}
		*cluster, err = view.CompareRendered(from, to)
		if err != nil {
			return fmt.Errorf("reading the server's answer: %w", err)
		}
	}
	return nil
}

func renderedFor(ctx context.Context, member string, ask previewFunc) (v1alpha1.ClusterPreview, error) {
	preview, err := ask(ctx, member)
	if err != nil {
		return v1alpha1.ClusterPreview{}, err
	}
	cluster, err := previewOf(preview, member)
	if err == nil && len(cluster.Rendered) == 0 && cluster.Error != "" {
		err = fmt.Errorf("rendering for %s: %s", member, cluster.Error)
	}
	return cluster, err
}

func membersIn(preview *v1alpha1.Preview) (names []string) {
	for _, cluster := range preview.Clusters {
		names = append(names, cluster.Name)
	}
	return names
}
