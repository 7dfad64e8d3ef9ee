package ui

import (
	"net/http"
	"slices"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// bundle is the screen of one Bundle, with its rollout, its members and its history.
type bundle struct {
	head
	state
	hub.Ref
	Status *v1alpha1.BundleStatus
	Tally  tally
	// Notes are about a suspension, an emergency, promotion and the members that were left out.
	Notes []string
	// Commands is what the CLI would suggest.
	Commands   string
	Actions    []action
	Reviews    reviews
	Sources    []view.Source
	Versions   []versionRow
	Stages     []stage
	Deliveries []delivery
	Pager      pager
	History    history
}

func refIn(r *http.Request) hub.Ref {
	return hub.Ref{Namespace: r.PathValue("namespace"), Name: r.PathValue("name")}
}

func noSuchBundle(ref hub.Ref) notice {
	return notFound("There is no " + ref.String() + " that you can see. It may have been deleted.")
}

func (s *Server) bundleScreen(r *http.Request, now *snapshot) screen {
	ref := refIn(r)
	b := now.bundles[ref]
	if b == nil {
		return noSuchBundle(ref)
	}
	shown := &bundle{
		head:     head{template: "bundle", Title: ref.Name, Section: "fleet"},
		state:    stateOf(view.OfBundle(b)),
		Ref:      ref,
		Status:   &b.Status,
		Tally:    tallyOf(b),
		Notes:    notesOn(b),
		Sources:  view.SourcesOf(b),
		Versions: versionRowsOf(b),
	}
	var all []delivery
	for i := range b.Status.Clusters {
		all = append(all, s.deliveryOf(b, &b.Status.Clusters[i]))
	}
	slices.SortFunc(all, worstFirst)
	shown.Stages = stagesOf(b, all)
	shown.Deliveries, shown.Pager = page(r, "page", "members", all, rowsPerPage)
	shown.Commands = strings.TrimSpace(s.styleFor(r.Context(), ref).NextSteps(b))
	// Nothing is offered on the strength of a state that may be out of date.
	isLive := now.failure == nil
	shown.History = s.historyOf(r, b, isLive)
	if isLive {
		shown.Actions = s.actionsFor(r.Context(), b)
		approvals := s.forUser(r.Context(), b, slices.Concat(stageApprovals(b), gateApprovals(b)))
		shown.Reviews = s.reviewsOf(r, b, slices.Concat(approvals, s.promotions(r.Context(), b)))
	}
	return shown
}

func notesOn(b *v1alpha1.Bundle) (notes []string) {
	if b.Spec.Suspend {
		notes = append(notes, "Nothing of it is delivered, repaired or pruned until it is resumed.")
	}
	if line := view.EmergencyLine(b); line != "" {
		notes = append(notes, line)
	}
	if line := view.PromotionLine(b); line != "" {
		notes = append(notes, line)
	}
	for _, exclusion := range b.Status.Excluded {
		notes = append(notes, view.ExclusionLine(exclusion))
	}
	return notes
}
