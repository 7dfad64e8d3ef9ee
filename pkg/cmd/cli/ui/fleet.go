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
const rowsPerPage, columnsPerPage, maxAlerts = 40, 20, 3

// fleet is the first screen: Bundles against members, the worst of both first.
type fleet struct {
	head
	Search, Members, State string
	// Invalid is what is wrong with the filter of members.
	Invalid string
	Tiles   []tile
	// Alerts are the first members that are not Ready, of Down.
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

// memberFilter reads a part of a name or, if it has an operator, a label selector.
func memberFilter(text string) (func(*memberRow) bool, error) {
	if !strings.ContainsAny(text, "=!(") {
		return func(row *memberRow) bool { return strings.Contains(row.Name, strings.ToLower(strings.TrimSpace(text))) }, nil
	}
	selector, err := labels.Parse(text)
	return func(row *memberRow) bool {
		return err != nil || row.Cluster != nil && selector.Matches(labels.Set(row.Cluster.Labels))
	}, err
}

// matches reports whether each word of a search is in one of the texts.
func matches(search string, texts ...string) bool {
	if search == "" {
		return true
	}
	all := strings.ToLower(strings.Join(texts, " "))
	return !slices.ContainsFunc(strings.Fields(strings.ToLower(search)), func(word string) bool { return !strings.Contains(all, word) })
}

// tallies counts deliveries for each member that a filter keeps. It learns of members from Bundles too, for a user who may not list them.
type tallies struct {
	now  *snapshot
	keep func(*memberRow) bool
	// rows has nil for a member that is filtered out.
	rows map[string]*memberRow
}

func (t tallies) row(name string) *memberRow {
	row, known := t.rows[name]
	if !known {
		if row = t.now.memberRow(name); !t.keep(row) {
			row = nil
		}
		t.rows[name] = row
	}
	return row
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
	f := &fleet{head: head{template: "fleet", Title: "Fleet", Section: "fleet"}, Search: query.Get("search"), Members: query.Get("members"), State: query.Get("state")}
	keep, err := memberFilter(f.Members)
	if err != nil {
		f.Invalid = err.Error()
	}
	members, counts := tallies{now, keep, map[string]*memberRow{}}, tally{}
	var rows []bundleRow
	for ref, b := range now.bundles {
		row := bundleRow{state: stateOfBundle(b), Ref: ref, Status: &b.Status}
		if !matches(f.Search, ref.Namespace+"/"+ref.Name, row.Reason, row.Message) ||
			f.Members != "" && !slices.ContainsFunc(b.Status.Clusters, func(c v1alpha1.ClusterStatus) bool { return members.row(c.Name) != nil }) {
			continue
		}
		if counts[row.Mark]++; f.State == "" || f.State == row.Mark.String() {
			s.count(&row, members)
			rows = append(rows, row)
		}
	}
	slices.SortFunc(rows, func(a, b bundleRow) int {
		return cmp.Or(cmp.Compare(a.Mark, b.Mark), a.Tally.compare(b.Tally), compareRefs(a.Ref, b.Ref))
	})
	f.Rows, f.Pager = page(r, "page", "Bundles", rows, rowsPerPage)
	columns := slices.DeleteFunc(members.worstFirst(), func(m memberRow) bool { return m.Tally.Total() == 0 })
	f.Columns, f.ColumnPager = page(r, "columns", "members", columns, columnsPerPage)
	for i := range f.Rows {
		row := &f.Rows[i]
		row.Cells = make([]*delivery, len(f.Columns))
		for j, column := range f.Columns {
			if entry := plan.Entry(row.Status, column.Name); entry != nil {
				row.Cells[j] = new(s.deliveryOf(row.Ref, entry))
			}
		}
	}
	f.Tiles = tilesOf(r, counts, f.State)
	for _, name := range slices.Sorted(maps.Keys(now.members)) {
		if row := now.memberRow(name); row.Mark == markFailed {
			if f.Down++; f.Down <= maxAlerts {
				f.Alerts = append(f.Alerts, *row)
			}
		}
	}
	return f
}

// count adds a Bundle's deliveries to its own tally and to its members'.
func (s *Server) count(row *bundleRow, members tallies) {
	worst := markWaiting
	for i := range row.Status.Clusters {
		entry := &row.Status.Clusters[i]
		m := stateIn(entry).Mark
		if row.Tally[m]++; m < worst {
			worst, row.Cause = m, s.deliveryOf(row.Ref, entry).Link
		}
		if member := members.row(entry.Name); member != nil {
			member.Tally[m]++
		}
	}
}

func tilesOf(r *http.Request, counts tally, chosen string) []tile {
	tiles := []tile{
		{state: state{Mark: markFailed, Word: "Stalled"}}, {state: state{Mark: markProgressing, Word: "Progressing"}}, {state: state{Mark: markWaiting, Word: "Waiting"}},
		{state: state{Mark: markPaused, Word: "Suspended"}}, {state: state{Mark: markReady, Word: "Ready"}},
	}
	for i := range tiles {
		t := &tiles[i]
		if t.Count, t.Chosen = counts[t.Mark], chosen == t.Mark.String(); t.Chosen {
			t.Link = withQuery(r, "state", "", "page", "")
		} else {
			t.Link = withQuery(r, "state", t.Mark.String(), "page", "")
		}
	}
	return tiles
}

func (s *Server) emptyFleet(now *snapshot) notice {
	n := newNotice(http.StatusOK, markPaused, "No Bundles yet", "A Bundle holds the objects that your members are to have. It shows here as soon as you deliver one:")
	if n.Section, n.Command = "fleet", s.Program+" apply NAME -n NAMESPACE -f FOLDER --all-clusters"; now.seesMembers && len(now.members) == 0 {
		n.Title, n.Text, n.Command = "The fleet is empty", "Begin by adding a cluster as a member:", s.Program+" join NAME --member-context CONTEXT"
	}
	return n
}
