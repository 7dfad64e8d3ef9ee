package ui

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// versions is the screen that says which commits and versions run where, and what waits.
type versions struct {
	head
	Search string
	Rows   []versionRow
	Pager  pager
}

// versionRow is one source, image or chart of a Bundle.
type versionRow struct {
	view.Version
	// Of is nil on the Bundle's own screen.
	Of    *hub.Ref
	Cause cause
	// Promotable is true if it waits for somebody to promote it.
	Promotable bool
}

func (s *Server) versionsScreen(r *http.Request, now *snapshot) screen {
	shown := &versions{
		head:   head{template: "versions", Title: "Versions", Section: "versions"},
		Search: r.URL.Query().Get("search"),
	}
	words := newSearch(shown.Search)
	var rows []versionRow
	for ref, b := range now.bundles {
		for _, row := range versionRowsOf(b) {
			row.Of = &ref
			if words.finds(row.texts()...) {
				rows = append(rows, row)
			}
		}
	}
	// Environments are mostly Bundles of one name in several namespaces, which this puts side by side.
	slices.SortFunc(rows, func(a, b versionRow) int {
		return cmp.Or(
			cmp.Compare(a.Of.Name, b.Of.Name),
			cmp.Compare(a.Kind, b.Kind),
			cmp.Compare(a.Name, b.Name),
			compareRefs(*a.Of, *b.Of),
		)
	})
	shown.Rows, shown.Pager = page(r, "page", "rows", rows, rowsPerPage)
	return shown
}

func versionRowsOf(b *v1alpha1.Bundle) (rows []versionRow) {
	for _, v := range view.VersionsOf(b) {
		next, why := v.Coming()
		v.Next = next
		rows = append(rows, versionRow{
			Version:    v,
			Cause:      cause(why),
			Promotable: view.CanPromote(b) && v.Reason == v1alpha1.ReasonAwaitingPromotion,
		})
	}
	return rows
}

// texts returns what a search looks through.
func (row versionRow) texts() []string {
	texts := []string{row.Bundle, row.Kind, row.Name, row.Next, string(row.Cause)}
	for _, running := range row.Running {
		texts = append(texts, running.Version)
		texts = append(texts, running.Members...)
	}
	return texts
}

// promotions returns the promotion that a Bundle waits for, if it waits for one. It is reviewed like an approval.
func (s *Server) promotions(ctx context.Context, b *v1alpha1.Bundle) []approval {
	if !view.CanPromote(b) || b.Status.Promotion.Next == nil || b.DeletionTimestamp != nil {
		return nil
	}
	a := approval{
		offer:   b.Status.Promotion.Next,
		allowed: s.may(ctx, hub.RefTo(b).Right("create", "promote")),
	}
	for _, entry := range b.Status.Clusters {
		if entry.Placement == v1alpha1.PlacementPlaced {
			a.members = append(a.members, entry.Name)
		}
	}
	return []approval{a}
}

func (s *Server) promoteAction(b *v1alpha1.Bundle, offer *v1alpha1.Offer) action {
	return action{
		Label: "Promote",
		Question: fmt.Sprintf("Give %s the commits and versions of revision %d of %s?",
			b.Name, offer.Revision, offer.From),
		Detail: "That makes a new revision, which passes stages and gates like any other. " +
			"The promotion is recorded under your name.",
		Link:    s.actionLink(b, "promote", offer.Revision, url.Values{"id": {offer.ID}}),
		Primary: true,
	}
}
