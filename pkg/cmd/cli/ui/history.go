package ui

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	maxDifferenceLines = 2000
	// readTimeout is how long a screen waits for what the store does not have.
	readTimeout = 25 * time.Second
)

// history is a Bundle's revisions, the latest first, and the difference between two of them.
type history struct {
	Failure     error
	Revisions   []revision
	From, To    int64
	Differences []view.Difference
	// Cut is true if the differences were too long to show whole.
	Cut bool
	// MaskNote is set if the server has hidden secrets from this user.
	MaskNote string
}

type revision struct {
	Number                 int64
	Created                metav1.Time
	Author, Cause, Changes string
	Commits                []view.Commit
	// Members is how many are to run it.
	Members int
	// Compare leads to its difference from the one before.
	Compare  string
	Rollback *action
}

// historyKey names what is remembered of a history. Revisions never change, so all but the counts of members is.
type historyKey struct {
	uid              types.UID
	latest, from, to int64
}

func (s *Server) historyOf(r *http.Request, b *v1alpha1.Bundle) history {
	number := func(parameter string) int64 {
		n, _ := strconv.ParseInt(r.URL.Query().Get(parameter), 10, 64)
		return n
	}
	from, to := number("from"), number("to")
	if from == 0 && b.Status.LastGoodRevision != b.Status.Revision {
		// Whoever approves is asked about the change since the last good revision.
		from = b.Status.LastGoodRevision
	}
	h := remember(s, historyKey{b.UID, b.Status.Revision, from, to}, func() (history, time.Duration) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), readTimeout)
		defer cancel()
		revisions, err := s.Hub.Revisions(ctx, b)
		hasLatest := len(revisions) > 0 && revisions[len(revisions)-1].Revision >= b.Status.Revision
		if err != nil || !hasLatest {
			// The latest revision is stored a moment after the Bundle, so this is read again soon.
			return summarise(revisions, from, to, err), slowest / 2
		}
		return summarise(revisions, from, to, nil), time.Minute
	})
	h.Revisions = slices.Clone(h.Revisions)
	for i := range h.Revisions {
		rev := &h.Revisions[i]
		for _, entry := range b.Status.Clusters {
			if entry.Revision == rev.Number {
				rev.Members++
			}
		}
		if i+1 < len(h.Revisions) {
			earlier := strconv.FormatInt(h.Revisions[i+1].Number, 10)
			rev.Compare = withQuery(r, "from", earlier, "to", strconv.FormatInt(rev.Number, 10)) + "#difference"
		}
		if rev.Number != b.Status.Revision {
			rev.Rollback = s.rollbackTo(r.Context(), b, rev.Number)
		}
	}
	return h
}

// summarise is given revisions oldest first. Unless from and to name two of them, it compares the last two.
func summarise(revisions []*v1alpha1.BundleRevision, from, to int64, failure error) history {
	h := history{Failure: failure, MaskNote: view.MaskNote(revisions...)}
	for i, stored := range slices.Backward(revisions) {
		rev := revision{
			Number:  stored.Revision,
			Created: stored.CreationTimestamp,
			Author:  stored.Author,
			Cause:   view.CauseOf(revisions, i),
			Commits: view.NewCommits(revisions, i),
		}
		if i > 0 {
			rev.Changes = view.RevisionChanges(revisions[i-1], stored)
		}
		h.Revisions = append(h.Revisions, rev)
	}
	if len(revisions) < 2 {
		return h
	}
	find := func(number int64, otherwise int) *v1alpha1.BundleRevision {
		for _, stored := range revisions {
			if stored.Revision == number {
				return stored
			}
		}
		return revisions[otherwise]
	}
	before := find(from, len(revisions)-2)
	after := find(to, len(revisions)-1)
	h.From, h.To = before.Revision, after.Revision
	h.Differences, h.Cut = shorten(view.CompareRevisions(before, after))
	return h
}

// shorten keeps the first maxDifferenceLines lines of some differences, and reports whether there were more.
func shorten(differences []view.Difference) (kept []view.Difference, cut bool) {
	linesLeft := maxDifferenceLines
	for _, d := range differences {
		if len(d.Lines) > linesLeft {
			d.Lines = slices.Clone(d.Lines[:linesLeft])
			return append(kept, d), true
		}
		kept = append(kept, d)
		linesLeft -= len(d.Lines)
	}
	return kept, false
}
