package ui

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// A screen has this much of the differences of one member, or of two revisions.
const (
	maxDifferenceLines = 2000
	maxDifferences     = 500
)

// changes are some differences, as far as a screen shows them.
type changes struct {
	Differences []view.Difference
	// Cut is true if there was more.
	Cut bool
}

// shorten bounds some differences. When their lines have run out, it goes on naming the objects.
func shorten(differences []view.Difference) changes {
	kept := changes{Cut: len(differences) > maxDifferences}
	linesLeft := maxDifferenceLines
	for _, d := range differences[:min(len(differences), maxDifferences)] {
		if len(d.Lines) > linesLeft {
			// The copy lets the rest of the lines be freed.
			d.Lines = append([]string(nil), d.Lines[:linesLeft]...)
			kept.Cut = true
		}
		linesLeft -= len(d.Lines)
		kept.Differences = append(kept.Differences, d)
	}
	return kept
}

// comparison is the difference between two revisions.
type comparison struct {
	// From is zero if there is no revision before To.
	From, To int64
	// Member is set if what the two render to for that member is compared, and not their content.
	Member string
	changes
	// Note takes the place of the changes while they are not known.
	Note string
}

// compareContent compares two of some revisions, which are oldest first. If to is zero, that is the last of them.
// If from is zero, that is the last good one if it is earlier, and otherwise the one before.
func compareContent(revisions []*v1alpha1.BundleRevision, from, to, lastGood int64) comparison {
	find := func(number int64) int {
		return slices.IndexFunc(revisions, func(r *v1alpha1.BundleRevision) bool { return r.Revision == number })
	}
	if to == 0 {
		to = revisions[len(revisions)-1].Revision
	}
	if from == 0 && lastGood < to && find(lastGood) >= 0 {
		from = lastGood
	}
	if from == 0 && find(to) > 0 {
		from = revisions[find(to)-1].Revision
	}
	c := comparison{From: from, To: to}
	before := &v1alpha1.BundleRevision{}
	switch {
	case find(to) < 0:
		c.Note = fmt.Sprintf("The hub does not keep revision %d.", to)
		return c
	case find(from) >= 0:
		before = revisions[find(from)]
	case from != 0:
		c.Note = fmt.Sprintf("The hub does not keep revision %d.", from)
		return c
	}
	c.changes = shorten(view.CompareRevisions(before, revisions[find(to)]))
	return c
}

type rendersKey struct {
	uid      types.UID
	member   string
	from, to int64
}

// compareRenders compares what two revisions render to for one member, which shows changes in charts and folders too.
func (s *Server) compareRenders(ctx context.Context, b *v1alpha1.Bundle, from, to int64, member string) comparison {
	render := func(ctx context.Context, revision int64) (v1alpha1.ClusterPreview, error) {
		if revision == 0 {
			return v1alpha1.ClusterPreview{}, nil
		}
		cluster, _, err := s.preview(ctx, hub.ReviewRequest(b, revision), member)
		if err == nil && len(cluster.Rendered) == 0 && cluster.Error != "" {
			err = fmt.Errorf("rendering revision %d: %s", revision, cluster.Error)
		}
		return cluster, err
	}
	read := func(ctx context.Context) (changes, error) {
		before, err := render(ctx, from)
		if err != nil {
			return changes{}, err
		}
		after, err := render(ctx, to)
		if err != nil {
			return changes{}, err
		}
		return changesBetween(before, after)
	}
	key := rendersKey{uid: b.UID, member: member, from: from, to: to}
	answer := ask(ctx, s.readings, question[changes]{key: key, life: previewLife, read: read})
	c := comparison{From: from, To: to, Member: member}
	switch {
	case answer.Err != nil:
		c.Note = "They cannot be compared: " + answer.Err.Error()
	case answer.Pending():
		c.Note = "Rendering them for " + member + "…"
	default:
		c.changes = answer.Value
	}
	return c
}

func changesBetween(before, after v1alpha1.ClusterPreview) (changes, error) {
	compared, err := view.CompareRendered(before, after)
	if err != nil {
		return changes{}, fmt.Errorf("reading the hub's answer: %w", err)
	}
	compared.Rendered = after.Rendered
	differences, err := view.PreviewedChanges(compared)
	if err != nil {
		return changes{}, fmt.Errorf("reading the hub's answer: %w", err)
	}
	return shorten(differences), nil
}
