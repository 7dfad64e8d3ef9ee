package ui

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	// historyLife is how long revisions are shown before they are read again, if their Bundle does not change.
	historyLife = 30 * time.Second
	// maxRenderChoices bounds the members that two revisions can be compared for.
	maxRenderChoices = 200
)

// history is a Bundle's revisions, the latest first, and the difference between two of them.
type history struct {
	Failure    error
	Revisions  []revision
	Comparison comparison
	// RenderChoices are the members for which the user can have the two rendered.
	RenderChoices []string
	// MaskNote is set if the server has hidden secrets from this user.
	MaskNote string
}

type revision struct {
	Number                 int64
	Created                metav1.Time
	Author, Cause, Changes string
	Commits                []view.Commit
	Versions               []string
	Story                  story
	// stored has only the number and the status. The Bundle's status may have later events.
	stored *v1alpha1.BundleRevision
	// Members is how many are to run it.
	Members int
	// Compare leads to its difference from the one before.
	Compare  string
	Rollback *action
}

type historyKey struct {
	uid      types.UID
	from, to int64
}

// historyOf returns the history that a request asks for. Unless isLive is true, it offers no action and no preview.
func (s *Server) historyOf(r *http.Request, b *v1alpha1.Bundle, isLive bool) history {
	ctx, query := r.Context(), r.URL.Query()
	key := historyKey{uid: b.UID, from: numberIn(query, "from"), to: numberIn(query, "to")}
	answer := ask(ctx, s.readings, question[history]{
		key:     key,
		life:    historyLife,
		version: historyVersion(&b.Status),
		read:    func(ctx context.Context) (history, error) { return s.readHistory(ctx, b, key) },
	})
	h := answer.Value
	if isLive {
		h.Failure = answer.Err
	}
	mayRollBack := isLive && s.mayRollBack(ctx, b)
	h.Revisions = slices.Clone(h.Revisions)
	for i := range h.Revisions {
		rev := &h.Revisions[i]
		rev.Story = storyOf(b, rev.stored)
		rev.Members = countMembersOn(b, rev.Number)
		if i+1 < len(h.Revisions) {
			earlier := strconv.FormatInt(h.Revisions[i+1].Number, 10)
			rev.Compare = withQuery(r, "from", earlier, "to", strconv.FormatInt(rev.Number, 10)) + "#difference"
		}
		if mayRollBack && rev.Number != b.Status.Revision {
			rev.Rollback = new(s.rollbackTo(b, rev.Number))
		}
	}
	if isLive && s.may(ctx, hub.RefTo(b).Right("create", "preview")) {
		for _, entry := range b.Status.Clusters[:min(len(b.Status.Clusters), maxRenderChoices)] {
			h.RenderChoices = append(h.RenderChoices, entry.Name)
		}
	}
	member := query.Get("for")
	if slices.Contains(h.RenderChoices, member) && answer.Known && h.Comparison.Note == "" {
		h.Comparison = s.compareRenders(ctx, b, h.Comparison.From, h.Comparison.To, member)
	}
	return h
}

func countMembersOn(b *v1alpha1.Bundle, revision int64) (count int) {
	for i := range b.Status.Clusters {
		if b.Status.Clusters[i].Revision == revision {
			count++
		}
	}
	return count
}

func (s *Server) readHistory(ctx context.Context, b *v1alpha1.Bundle, key historyKey) (history, error) {
	revisions, err := s.revisionsOf(ctx, b)
	if err != nil {
		return history{}, err
	}
	if len(revisions) == 0 {
		return history{}, errors.New("the hub has stored no revision yet")
	}
	h := history{
		Comparison: compareContent(revisions, key.from, key.to, b.Status.LastGoodRevision),
		MaskNote:   view.MaskNote(revisions...),
	}
	for i, stored := range slices.Backward(revisions) {
		rev := revision{
			Number:   stored.Revision,
			Created:  stored.CreationTimestamp,
			Author:   stored.Author,
			Cause:    view.CauseOf(revisions, i),
			Commits:  view.NewCommits(revisions, i),
			Versions: view.NewVersions(revisions, i),
			stored:   &v1alpha1.BundleRevision{Revision: stored.Revision, Status: stored.Status},
		}
		if i > 0 {
			rev.Changes = view.RevisionChanges(revisions[i-1], stored)
		}
		h.Revisions = append(h.Revisions, rev)
	}
	return h, nil
}

// revisionsOf lists a Bundle's revisions, oldest first. The hub stores the latest a moment after the Bundle,
// so this waits a little for that one.
func (s *Server) revisionsOf(ctx context.Context, b *v1alpha1.Bundle) ([]*v1alpha1.BundleRevision, error) {
	const tries, pause = 4, 500 * time.Millisecond
	for try := 1; ; try++ {
		revisions, err := s.Hub.Revisions(ctx, b)
		hasLatest := len(revisions) > 0 && revisions[len(revisions)-1].Revision >= b.Status.Revision
		if err != nil || hasLatest || try == tries {
			return revisions, err
		}
		sleep(ctx, pause)
	}
}
