package ui

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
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
	Search, Members, State string
	// Invalid is what is wrong with the filter of members.
	Invalid string
	Tiles   []tile
	// Down counts the members that are not Ready, and Alerts are the first of them.
	Alerts             []memberRow
	Down               int
	Rows               []bundleRow
	Columns            []memberRow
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
	Status *v1alpha1.BundleStatus
	Tally  tally
	// Cause leads to the worst member, if one is worse than waiting.
	Cause string
	// Cells has nil for a member that the Bundle is not placed on.
	Cells []*delivery
}

type memberRow struct {
	state
	Name string
	// Cluster is nil if the user may not read it.
	Cluster *v1alpha1.MemberCluster
	Tally   tally
}

func (now *snapshot) memberRow(name string) *memberRow {
	row := &memberRow{Name: name, Cluster: now.members[name], state: state{Mark: markReady}}
	if row.Cluster != nil {
		row.state = stateOf(view.OfMember(row.Cluster))
	}
	return row
}

// memberFilter reads a part of a name or, if the text has an operator, a label selector.
// For an invalid selector it returns the error, and a filter that keeps all members.
func memberFilter(text string) (func(*memberRow) bool, error) {
	if !strings.ContainsAny(text, "=!(") {
		part := strings.ToLower(strings.TrimSpace(text))
		return func(row *memberRow) bool { return strings.Contains(row.Name, part) }, nil
	}
	selector, err := labels.Parse(text)
	if err != nil {
		return func(*memberRow) bool { return true }, err
	}
	return func(row *memberRow) bool {
		return row.Cluster != nil && selector.Matches(labels.Set(row.Cluster.Labels))
	}, nil
}

// matches reports whether each word of a search is in one of the texts.
func matches(search string, texts ...string) bool {
	if search == "" {
		return true
	}
	all := strings.ToLower(strings.Join(texts, " "))
	for word := range strings.FieldsSeq(strings.ToLower(search)) {
		if !strings.Contains(all, word) {
			return false
		}
	}
	return true
}

// tallies counts deliveries for each member that a filter keeps.
// It learns of members from Bundles too, because a user may have no right to list members.
type tallies struct {
	now  *snapshot
	keep func(*memberRow) bool
	// rows has nil for a member that is filtered out.
	rows map[string]*memberRow
}

func newTallies(now *snapshot, keep func(*memberRow) bool) tallies {
	return tallies{now: now, keep: keep, rows: map[string]*memberRow{}}
}

// row returns a member's row, and adds it if it is new. It returns nil for a member that is filtered out.
func (t tallies) row(name string) *memberRow {
	if row, known := t.rows[name]; known {
		return row
	}
	row := t.now.memberRow(name)
	if !t.keep(row) {
		row = nil
	}
	t.rows[name] = row
	return row
}

// keepsAnyOf reports whether a Bundle is placed on a member that the filter keeps.
func (t tallies) keepsAnyOf(b *v1alpha1.Bundle) bool {
	return slices.ContainsFunc(b.Status.Clusters, func(c v1alpha1.ClusterStatus) bool { return t.row(c.Name) != nil })
}

func (t tallies) worstFirst() (rows []memberRow) {
	for _, row := range t.rows {
		if row != nil {
			rows = append(rows, *row)
		}
	}
	slices.SortFunc(rows, func(a, b memberRow) int {
		return cmp.Or(cmp.Compare(a.Mark, b.Mark), a.Tally.compare(b.Tally), cmp.Compare(a.Name, b.Name))
	})
	return rows
}

func (s *Server) fleetScreen(r *http.Request, now *snapshot) screen {
	if len(now.bundles) == 0 {
		return s.emptyFleet(now)
	}
	query := r.URL.Query()
	f := &fleet{
		head:    head{template: "fleet", Title: "Fleet", Section: "fleet"},
		Search:  query.Get("search"),
		Members: query.Get("members"),
		State:   query.Get("state"),
	}
	keep, err := memberFilter(f.Members)
	if err != nil {
		f.Invalid = err.Error()
	}
	members := newTallies(now, keep)
	rows, counts := s.bundleRows(f, now, members)
	f.Rows, f.Pager = page(r, "page", "Bundles", rows, rowsPerPage)
	columns := slices.DeleteFunc(members.worstFirst(), func(m memberRow) bool { return m.Tally.Total() == 0 })
	f.Columns, f.ColumnPager = page(r, "columns", "members", columns, columnsPerPage)
	for i := range f.Rows {
		f.Rows[i].Cells = s.cellsOf(&f.Rows[i], f.Columns)
	}
	f.Tiles = tilesOf(r, counts, f.State)
	f.Alerts, f.Down = now.alerts()
	return f
}

// bundleRows returns the Bundles that pass the screen's filters, the worst first, and adds them to the members'
// tallies. counts ignores the filter by state, so that each tile says how many Bundles it would show.
func (s *Server) bundleRows(f *fleet, now *snapshot, members tallies) (rows []bundleRow, counts tally) {
	for ref, b := range now.bundles {
		row := bundleRow{state: stateOfBundle(b), Ref: ref, Status: &b.Status}
		if !matches(f.Search, ref.Namespace+"/"+ref.Name, row.Reason, row.Message) {
			continue
		}
		if f.Members != "" && !members.keepsAnyOf(b) {
			continue
		}
		counts[row.Mark]++
		if f.State == "" || f.State == row.Mark.String() {
			s.count(&row, members)
			rows = append(rows, row)
		}
	}
	slices.SortFunc(rows, func(a, b bundleRow) int {
		return cmp.Or(cmp.Compare(a.Mark, b.Mark), a.Tally.compare(b.Tally), compareRefs(a.Ref, b.Ref))
	})
	return rows, counts
}

func (s *Server) cellsOf(row *bundleRow, columns []memberRow) []*delivery {
	cells := make([]*delivery, len(columns))
	for i, column := range columns {
		if entry := plan.Entry(row.Status, column.Name); entry != nil {
			cells[i] = new(s.deliveryOf(row.Ref, entry))
		}
	}
	return cells
}

// alerts returns the first few members that are not Ready, and how many there are in all.
func (now *snapshot) alerts() (first []memberRow, down int) {
	for _, name := range slices.Sorted(maps.Keys(now.members)) {
		row := now.memberRow(name)
		if row.Mark != markFailed {
			continue
		}
		down++
		if down <= maxAlerts {
			first = append(first, *row)
		}
	}
	return first, down
}

// count adds a Bundle's deliveries to its own tally and to its members'.
func (s *Server) count(row *bundleRow, members tallies) {
	worst := markWaiting
	for i := range row.Status.Clusters {
		entry := &row.Status.Clusters[i]
		m := stateIn(entry).Mark
		row.Tally[m]++
		if m < worst {
			worst = m
			row.Cause = s.deliveryOf(row.Ref, entry).Link
		}
		if member := members.row(entry.Name); member != nil {
			member.Tally[m]++
		}
	}
}

func tilesOf(r *http.Request, counts tally, chosen string) []tile {
	tiles := []tile{
		{state: state{Mark: markFailed, Word: "Stalled"}},
		{state: state{Mark: markProgressing, Word: "Progressing"}},
		{state: state{Mark: markWaiting, Word: "Waiting"}},
		{state: state{Mark: markPaused, Word: "Suspended"}},
		{state: state{Mark: markReady, Word: "Ready"}},
	}
	for i := range tiles {
		t := &tiles[i]
		t.Count = counts[t.Mark]
		t.Chosen = chosen == t.Mark.String()
		if t.Chosen {
			t.Link = withQuery(r, "state", "", "page", "")
		} else {
			t.Link = withQuery(r, "state", t.Mark.String(), "page", "")
		}
	}
	return tiles
}

func (s *Server) emptyFleet(now *snapshot) notice {
	n := newNotice(http.StatusOK, markPaused, "No Bundles yet",
		"A Bundle holds the objects that your members are to have. It shows here as soon as you deliver one:")
	n.Section = "fleet"
	n.Command = s.Program + " apply NAME -n NAMESPACE -f FOLDER --all-clusters"
	if now.seesMembers && len(now.members) == 0 {
		n.Title = "The fleet is empty"
		n.Text = "Begin by adding a cluster as a member:"
		n.Command = s.Program + " join NAME --member-context CONTEXT"
	}
	return n
}
