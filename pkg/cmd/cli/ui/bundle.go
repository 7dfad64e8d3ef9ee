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
	// Notes are about an emergency and the members that were left out. Commands is what the CLI would suggest.
	Notes      []string
	Commands   string
	Actions    []action
	Sources    []view.Source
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
		state:    stateOfBundle(b),
		Ref:      ref,
		Status:   &b.Status,
		Sources:  view.SourcesOf(b),
		Commands: strings.TrimSpace(view.Style{Program: s.Program}.NextSteps(b)),
	}
	if line := view.EmergencyLine(b); line != "" {
		shown.Notes = append(shown.Notes, line)
	}
	for _, exclusion := range b.Status.Excluded {
		shown.Notes = append(shown.Notes, view.ExclusionLine(exclusion))
	}
	var all []delivery
	for i := range b.Status.Clusters {
		all = append(all, s.deliveryOf(ref, &b.Status.Clusters[i]))
		shown.Tally[all[i].Mark]++
	}
	slices.SortFunc(all, worstFirst)
	shown.Stages = stagesOf(b, all)
	shown.Deliveries, shown.Pager = page(r, "page", "members", all, rowsPerPage)
	// A hub that is down could only make the screen wait.
	if now.failure == nil {
		shown.Actions = s.actionsFor(r.Context(), b)
		shown.History = s.historyOf(r, b)
	}
	return shown
}
