package ui

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	// Each member that is shown costs the hub a preview, so a screen has few of them.
	reviewsPerPage   = 3
	membersPerReview = 12
	// parallelPreviews is small because the hub runs few previews at once, and others may want one.
	parallelPreviews = 2
	// previewLife is how long a preview is shown before it is made again, if the Bundle does not change.
	previewLife = time.Minute
)

var errPreviewsBusy = errors.New("other previews are still under way")

// reviews is the part of a screen that shows what waits for approval.
type reviews struct {
	Shown []review
	Pager pager
}

// review shows what each member would get from one approval.
type review struct {
	Title string
	// Approve is nil if the user may not, and until all members that are shown have been examined.
	Approve *action
	Notes   []string
	// Offer is what a promotion takes.
	Offer   []view.VersionChange
	Effects []effect
	// Examining are the members whose previews are still being made.
	Examining []string
	Pager     pager
}

// effect is what would happen in some members alike.
type effect struct {
	Members []string
	outcome
}

// outcome is what would happen in one member.
type outcome struct {
	// Placement is set if the member would gain or lose the Bundle.
	Placement string
	// Failure says why the member could not be examined.
	Failure string
	changes
	Unchanged int
}

// previewKey has all that the hub knows a preview to depend on, so that no approval is shown beside the preview of
// another change.
type previewKey struct {
	uid types.UID
	// id is that of the gate or the offer.
	member, id                   string
	generation, latest, revision int64
	// running is the revision that the member has.
	running int64
}

// reviewsOf returns a review of each approval. A user who may neither preview nor approve gets none.
func (s *Server) reviewsOf(r *http.Request, b *v1alpha1.Bundle, approvals []approval) (all reviews) {
	if len(approvals) == 0 {
		return all
	}
	mayPreview := s.allows(r.Context(), hub.RefTo(b).Right("create", "preview"))
	if !mayPreview.Known {
		return all
	}
	if !mayPreview.Value {
		approvals = slices.DeleteFunc(approvals, func(a approval) bool { return !a.allowed })
	}
	approvals, all.Pager = page(r, "reviews", "approvals", approvals, reviewsPerPage)
	for i, a := range approvals {
		shown := review{Title: a.title()}
		if a.offer != nil {
			shown.Offer = view.OfferChanges(b, a.offer)
		}
		if a.refusal != "" {
			shown.Notes = append(shown.Notes, a.refusal)
		}
		if mayPreview.Value {
			parameter := fmt.Sprint("review", all.Pager.First+i)
			var members []string
			members, shown.Pager = page(r, parameter, "members", a.members, membersPerReview)
			s.examine(r.Context(), &shown, b, a, members)
		} else {
			shown.Notes = append(shown.Notes, "What that changes is not shown, as you may not preview the Bundle.")
		}
		if a.allowed && len(shown.Examining) == 0 {
			shown.Approve = new(s.actionOf(b, a))
			shown.Approve.Detail += shown.gaps()
		}
		all.Shown = append(all.Shown, shown)
	}
	return all
}

// gaps says what a review does not show, in sentences that each begin with a space.
func (shown *review) gaps() (text string) {
	var unknown, cut []string
	for _, e := range shown.Effects {
		if e.Failure != "" {
			unknown = append(unknown, e.Members...)
		} else if e.Cut {
			cut = append(cut, e.Members...)
		}
	}
	if len(unknown) > 0 {
		text += " What " + view.Names(unknown) + " would get is not known."
	}
	if len(cut) > 0 {
		text += " What " + view.Names(cut) + " would get is shown only in part."
	}
	if total := shown.Pager.Total; total > membersPerReview {
		text += fmt.Sprintf(" It is for all %d members, of which the page shows %d at a time.", total, membersPerReview)
	}
	return text
}

// examine adds to a review what an approval would do in some of its members.
func (s *Server) examine(ctx context.Context, shown *review, b *v1alpha1.Bundle, a approval, members []string) {
	for _, member := range members {
		answer := s.outcomeIn(ctx, b, a, member)
		// A preview that had to give way to others is asked for again soon.
		wasPutOff := errors.Is(answer.Err, errPreviewsBusy) || apierrors.IsTooManyRequests(answer.Err)
		if answer.Pending() || wasPutOff && !answer.Known {
			shown.Examining = append(shown.Examining, member)
			continue
		}
		result := answer.Value
		if answer.Err != nil && !wasPutOff {
			result = outcome{Failure: answer.Err.Error()}
		}
		alike := slices.IndexFunc(shown.Effects, func(e effect) bool { return reflect.DeepEqual(e.outcome, result) })
		if alike < 0 {
			alike = len(shown.Effects)
			shown.Effects = append(shown.Effects, effect{outcome: result})
		}
		shown.Effects[alike].Members = append(shown.Effects[alike].Members, member)
	}
}

func (s *Server) outcomeIn(ctx context.Context, b *v1alpha1.Bundle, a approval, member string) reading[outcome] {
	key := previewKey{
		uid:        b.UID,
		member:     member,
		generation: b.Generation,
		latest:     b.Status.Revision,
		revision:   a.revision,
		running:    plan.Entry(&b.Status, member).Revision,
	}
	if a.gate != nil {
		key.id = a.gate.ID
	}
	request := hub.ReviewRequest(b, a.revision)
	if a.offer != nil {
		key.id = a.offer.ID
		request = hub.PromotionReview(b, a.offer)
	}
	read := func(ctx context.Context) (outcome, error) {
		cluster, truncated, err := s.preview(ctx, request, member)
		if err != nil {
			return outcome{}, err
		}
		differences, err := view.PreviewedChanges(cluster)
		if err != nil {
			return outcome{}, fmt.Errorf("reading the hub's answer: %w", err)
		}
		result := outcome{
			Placement: placementWords[cluster.Change],
			Failure:   cluster.Error,
			changes:   shorten(slices.Concat(view.SettingsChanges(b, member), differences)),
			Unchanged: int(cluster.Unchanged),
		}
		result.Cut = result.Cut || truncated
		return result, nil
	}
	return ask(ctx, s.readings, question[outcome]{key: key, life: previewLife, read: read})
}

var placementWords = map[v1alpha1.PlacementChange]string{
	v1alpha1.PlacementGain: "(newly placed)",
	v1alpha1.PlacementLose: "(withdrawn)",
}

// preview posts a request for one member. Only the preview of a single member has the content of new objects.
func (s *Server) preview(
	ctx context.Context, request *v1alpha1.Bundle, member string,
) (_ v1alpha1.ClusterPreview, truncated bool, _ error) {
	select {
	case s.previewing <- struct{}{}:
		defer func() { <-s.previewing }()
	case <-ctx.Done():
		return v1alpha1.ClusterPreview{}, false, errPreviewsBusy
	}
	metav1.SetMetaDataAnnotation(&request.ObjectMeta, v1alpha1.AnnotationPreviewMember, member)
	preview, err := s.Hub.Preview(ctx, request)
	if err != nil {
		return v1alpha1.ClusterPreview{}, false, err
	}
	if len(preview.Clusters) == 0 {
		return v1alpha1.ClusterPreview{}, false, errors.New(strings.Join(view.Caveats(preview), "; "))
	}
	return preview.Clusters[0], preview.Truncated, nil
}
