package ui

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// However large the fleet, a screen has only this much of it.
const (
	rowsPerPage    = 40
	columnsPerPage = 20
	maxAlerts      = 3
)

// fleet is the first screen: Bundles against members, the worst of both first.
type fleet struct {
	head
	Search, State string
	Members       *memberFilter
	Tiles         []tile
	// Down counts the members that are not Ready, and Alerts are the first of them.
	Alerts             []*memberRow
	Down               int
	Rows               []bundleRow
	Columns            []*memberRow
	Pager, ColumnPager pager
}

// tile counts the Bundles in one state, and filters by it.
type tile struct {
	state
	Count  int
	Link   string
	Chosen bool
}

type bundleRow struct {
	state
	hub.Ref
	bundle *v1alpha1.Bundle
	Tally  tally
	// Link is where the Bundle's own cause leads.
	Link string
	// Member is the one whose cause is shown, beside the Bundle's or in its place. It may be nil.
	Member *delivery
	// Elsewhere is true if the causes are all in members that are filtered out.
	Elsewhere bool
	// Cells has nil for a member that the Bundle is not placed on.
	Cells []*delivery
}

func (s *Server) fleetScreen(r *http.Request, now *snapshot) screen {
	if len(now.bundles) == 0 {
		return s.emptyFleet(now)
	}
	query := r.URL.Query()
	f := &fleet{
		head:    head{template: "fleet", Title: "Fleet", Section: "fleet"},
		Search:  query.Get("search"),
		State:   query.Get("state"),
		Members: newMemberFilter(query.Get("members"), now),
	}
	rows, counts := s.bundleRows(f, now)
	f.Tiles = tilesOf(r, counts, f.State)
	f.Rows, f.Pager = page(r, "page", "Bundles", rows, rowsPerPage)
	columns := slices.DeleteFunc(f.Members.worstFirst(), func(m *memberRow) bool { return m.Tally.deliveries() == 0 })
	f.Columns, f.ColumnPager = page(r, "columns", "members", columns, columnsPerPage)
	for i := range f.Rows {
		f.Rows[i].Cells = s.cellsOf(f.Rows[i].bundle, f.Columns)
	}
	f.Alerts, f.Down = now.alerts()
	return f
}

// bundleRows returns the Bundles that pass the screen's filters, the worst first, and counts them for their members.
// counts is by the word of the state. It ignores the filter by state, so that each tile says what it would show.
func (s *Server) bundleRows(f *fleet, now *snapshot) (rows []bundleRow, counts map[string]int) {
	counts = map[string]int{}
	words := newSearch(f.Search)
	for _, b := range now.bundles {
		row, passes := s.bundleRowOf(b, f.Members, words)
		if !passes {
			continue
		}
		counts[row.Word]++
		if f.State == "" || strings.EqualFold(f.State, row.Word) {
			f.Members.count(b)
			rows = append(rows, row)
		}
	}
	slices.SortFunc(rows, func(a, b bundleRow) int {
		return cmp.Or(cmp.Compare(a.Mark, b.Mark), a.Tally.compare(b.Tally), compareRefs(a.Ref, b.Ref))
	})
	return rows, counts
}

// bundleRowOf returns a Bundle's row, and whether it passes the filter of members and the search.
func (s *Server) bundleRowOf(b *v1alpha1.Bundle, members *memberFilter, words search) (bundleRow, bool) {
	row := bundleRow{state: stateOf(view.OfBundle(b)), Ref: hub.RefTo(b), bundle: b, Tally: tallyOf(b)}
	row.Link = s.bundleLink(row.Ref)
	if view.CanPromote(b) {
		row.Remark = "can be promoted"
	}
	causes := causesOf(b, members)
	if members.narrows() && !causes.placed {
		return row, false
	}
	if causes.elsewhere {
		// The Bundle's own cause may well be that of a member that is filtered out.
		row.Elsewhere = row.Cause != "" && len(causes.entries) == 0
		row.Cause = ""
	}
	name := row.Namespace + "/" + row.Name
	if !words.finds(name, string(row.Cause)) {
		row.Cause = ""
		row.Member = s.findCause(b, causes.entries, words, name)
		return row, row.Member != nil
	}
	if len(causes.entries) == 0 {
		return row, true
	}
	worst := s.deliveryOf(b, causes.entries[0])
	needsAttention := worst.Mark < markWaiting
	if needsAttention {
		row.Link = worst.Link
	}
	// In a rollout, the Bundle's own cause says only that a stage is under way.
	addsSomething := needsAttention && !strings.Contains(string(row.Cause), worst.Entry.Message)
	if addsSomething || causes.elsewhere {
		row.Member = &worst
	}
	return row, true
}

// memberCauses is what the members of one Bundle have to say.
type memberCauses struct {
	// entries are those that have a cause, of the members that the filter keeps. The worst is the first.
	entries []*v1alpha1.ClusterStatus
	// placed is true if the filter keeps any member, and elsewhere if one that it leaves out has a cause.
	placed, elsewhere bool
}

func causesOf(b *v1alpha1.Bundle, members *memberFilter) (causes memberCauses) {
	for i := range b.Status.Clusters {
		entry := &b.Status.Clusters[i]
		kept := !members.narrows() || members.row(entry.Name) != nil
		hasCause := entry.Reason != "" || entry.Message != "" || entry.Gate != nil
		causes.placed = causes.placed || kept
		switch {
		case hasCause && kept:
			causes.entries = append(causes.entries, entry)
		case hasCause:
			causes.elsewhere = true
		}
	}
	slices.SortStableFunc(causes.entries, func(first, second *v1alpha1.ClusterStatus) int {
		firstMark, _ := markIn(b, first)
		secondMark, _ := markIn(b, second)
		return cmp.Compare(firstMark, secondMark)
	})
	return causes
}

// findCause returns the first of some members in whose cause, or in that of one of its objects, a search succeeds.
// The words may also be in the Bundle's name and the member's. It returns nil if there is none.
func (s *Server) findCause(
	b *v1alpha1.Bundle, entries []*v1alpha1.ClusterStatus, words search, name string,
) *delivery {
	for _, entry := range entries {
		causes := []string{view.CauseIn(b, entry)}
		for _, object := range entry.Objects {
			causes = append(causes, object.Reason+": "+manifest.ID(object.ObjectReference).String()+": "+object.Message)
		}
		for _, text := range causes {
			if words.finds(name, entry.Name, text) {
				found := s.deliveryOf(b, entry)
				found.Cause = cause(text)
				return &found
			}
		}
	}
	return nil
}

// tallyOf counts the members of a Bundle.
func tallyOf(b *v1alpha1.Bundle) tally {
	t := tally{Ratio: view.ReadyMembers(b)}
	for i := range b.Status.Clusters {
		m, _ := markIn(b, &b.Status.Clusters[i])
		t.marks[m]++
	}
	return t
}

func (s *Server) cellsOf(b *v1alpha1.Bundle, columns []*memberRow) []*delivery {
	cells := make([]*delivery, len(columns))
	for i, column := range columns {
		if entry := plan.Entry(&b.Status, column.Name); entry != nil {
			cells[i] = new(s.deliveryOf(b, entry))
		}
	}
	return cells
}

// alerts returns the first few members that are not Ready, and how many there are in all.
func (now *snapshot) alerts() (first []*memberRow, down int) {
	for _, name := range slices.Sorted(maps.Keys(now.members)) {
		row := now.memberRow(name)
		if row.Mark != markFailed {
			continue
		}
		down++
		if down <= maxAlerts {
			first = append(first, row)
		}
	}
	return first, down
}

func tilesOf(r *http.Request, counts map[string]int, chosen string) (tiles []tile) {
	states := []state{
		{Mark: markFailed, Word: "Stalled"},
		{Mark: markProgressing, Word: "Progressing"},
		{Mark: markWaiting, Word: "Waiting"},
		{Mark: markPaused, Word: "Suspended"},
		{Mark: markReady, Word: "Ready"},
	}
	if counts["Deleting"] > 0 {
		states = append(states, state{Mark: markProgressing, Word: "Deleting"})
	}
	for _, s := range states {
		t := tile{state: s, Count: counts[s.Word], Chosen: strings.EqualFold(chosen, s.Word)}
		t.Link = withQuery(r, "state", strings.ToLower(s.Word), "page", "")
		if t.Chosen {
			t.Link = withQuery(r, "state", "", "page", "")
		}
		tiles = append(tiles, t)
	}
	return tiles
}

func (s *Server) emptyFleet(now *snapshot) notice {
	n := newNotice(http.StatusOK, markPaused, "No Bundles yet",
		"A Bundle holds the objects that your members are to have. It shows here as soon as one is delivered:")
	n.Command = s.Program + " apply NAME -n NAMESPACE -f FOLDER --all-clusters"
	switch {
	case !now.seesBundles && now.failure != nil:
		n = s.trouble(now.failure)
	case !now.seesBundles:
		n = s.noBundlesAllowed(now)
	case now.listsMembers && len(now.members) == 0:
		n.Title = "The fleet is empty"
		n.Text = "Begin by adding a cluster as a member:"
		n.Command = s.Program + " join NAME --member-context CONTEXT"
	}
	n.Section = "fleet"
	return n
}
